#include "common/text.h"

#include <gtest/gtest.h>

namespace covey {
namespace {

using namespace std::chrono_literals;

TEST(Text, NumbersAreAsShortAsTheyCanBe) {
  EXPECT_EQ(FormatNumber(0.3), "0.3");
  EXPECT_EQ(FormatNumber(100000), "100000");
  EXPECT_EQ(FormatNumber(0.0001), "0.0001");
  EXPECT_EQ(FormatNumber(-2.5e-6), "-2.5e-06");
  EXPECT_EQ(FormatBytes(1.5 * (1 << 30)), "1.5 GiB");
  EXPECT_EQ(FormatDuration(2500ms), "2.5 s");
  EXPECT_EQ(FormatDuration(200s), "3 min 20 s");
  EXPECT_EQ(FormatDuration(2h), "2 h");
}

TEST(Text, NumbersAreReadAsPeopleTypeThem) {
  EXPECT_EQ(ParseNumber("1e-3"), 0.001);
  EXPECT_EQ(ParseNumber(".5"), 0.5);
  EXPECT_EQ(ParseNumber("+4"), 4);
  EXPECT_EQ(ParseNumber("1_000"), 1000);
  for (const char* bad : {"", "nan", "inf", "0x10", "1,5", "1e999", "1 2", "_1"}) {
    EXPECT_EQ(ParseNumber(bad), std::nullopt) << bad;
  }
}

TEST(Text, DurationsAndSizesTakeUnits) {
  EXPECT_EQ(*ParseDuration("90"), 90s);
  EXPECT_EQ(*ParseDuration("500ms"), 500ms);
  EXPECT_EQ(*ParseDuration("1h 30 Min"), 90min);
  EXPECT_EQ(*ParseBytes("2GiB"), int64_t{2} << 30);
  EXPECT_EQ(*ParseBytes("1.5 kb"), 1500);
  EXPECT_EQ(*ParseBytes("12"), 12);
  for (const char* bad : {"", "soon", "-1", "1h30", "1:30"}) {
    EXPECT_FALSE(ParseDuration(bad).ok()) << bad;
    EXPECT_FALSE(ParseBytes(bad).ok()) << bad;
  }
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> known = {"name", "parallel", "accuracy"};
  EXPECT_EQ(DidYouMean("paralel", known), "; did you mean \"parallel\"?");
  EXPECT_EQ(DidYouMean("nmae", known), "; did you mean \"name\"?");
  EXPECT_EQ(DidYouMean("acc", known), "; did you mean \"accuracy\"?");
  EXPECT_EQ(DidYouMean("zebra", known), "");
  EXPECT_EQ(DidYouMean("z", {"y"}), "");
}

TEST(Text, UsersTextStaysText) {
  EXPECT_EQ(ShellQuote("a/b.c"), "a/b.c");
  EXPECT_EQ(ShellQuote("it's $x"), R"('it'\''s $x')");
  EXPECT_EQ(JsonQuote("a\"\n"), R"("a\"\n")");
  EXPECT_EQ(ToUtf8("caf\xC3\xA9 \xFF"), "caf\xC3\xA9 ?");
  EXPECT_EQ(JoinWords({"a", "b", "c", "d"}, 2), "a, b and 2 more");
}

TEST(Text, AQuoteIsOneShortLineOfWholeCharacters) {
  EXPECT_EQ(Shortened("caf\xC3\xA9", 4), "caf\xC3\xA9");
  EXPECT_EQ(Shortened("caf\xC3\xA9s", 4), "caf\xC3\xA9...");
  EXPECT_EQ(Shortened(std::string(1000, '\x80'), 3), "???...");
  EXPECT_EQ(Quoted("it's\n\x1b[0m"), R"("it's\n\x1b[0m")");
  EXPECT_EQ(Quoted(std::string(101, 'a')), '"' + std::string(100, 'a') + "...\"");
}

}  // namespace
}  // namespace covey
