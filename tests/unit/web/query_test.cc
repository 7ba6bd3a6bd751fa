#include "head/web/query.h"

#include <optional>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/url.h"

namespace covey::head {
namespace {

TEST(Querying, GivesTextAsItWasBeforeItWasEscaped) {
  const std::string name = "a b+c&d=e/100% é";
  EXPECT_EQ(Query("x=1&name=" + WithEscapes(name) + "&y").Text("name"), name);
  EXPECT_EQ(Query("name=a+b=c").Text("name"), "a b=c");
  EXPECT_EQ(Query("name=a%00b").Text("name"), "a?b");
  EXPECT_EQ(Query("").Text("name"), "");
}

TEST(Querying, ReadsNumbersWithinTheirBounds) {
  EXPECT_EQ(*Query("n=4").Number("n", 4, 9), 4);
  EXPECT_EQ(*Query("m=4").Number("n", 4, 9), std::nullopt);
  EXPECT_THAT(*Query("ids=5,1,5").Ids("ids", 3), ::testing::ElementsAre(5, 1, 5));
}

TEST(Querying, NamesWhatIsWrong) {
  const Query query("n=10&huge=99999999999999999999&ids=1,,2&many=1,2,3&empty=");
  EXPECT_EQ(query.Number("n", 4, 9).status().message(),
            R"(n: expected a whole number from 4 to 9, not "10")");
  EXPECT_EQ(query.Number("huge", 0).status().message(),
            R"(huge: expected a whole number from 0, not "99999999999999999999")");
  EXPECT_EQ(query.Ids("ids", 9).status().message(),
            R"(ids: expected a whole number from 1, not "")");
  EXPECT_EQ(query.Ids("many", 2).status().message(), "many: expected at most 2");
  EXPECT_EQ(query.RequiredText("empty").status().message(), R"(the query lacks "empty")");
}

}  // namespace
}  // namespace covey::head
