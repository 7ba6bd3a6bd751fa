#include "head/web/log_pieces.h"

#include <cstddef>
#include <string>

#include <gtest/gtest.h>

#include "head/tune/folder_layout.h"
#include "tests/support/proto.h"
#include "tests/support/scratch.h"
#include "tests/unit/web/json.h"

namespace covey::head {
namespace {

TEST(Cleaning, LeavesWhatATerminalWouldShow) {
  EXPECT_EQ(Clean('\n', "\x1b[1;31mred\x1b[0m\r\n10%\r50%\r100%\n\ta\n", true).text,
            "red\n100%\n\ta\n");
  EXPECT_EQ(Clean('\n', "a\xff", true).text, "a?");
}

TEST(Cleaning, GivesTheSameWhereverThePiecesEnd) {
  const std::string bytes = "é\x1b[32m日本\x1b[0m 🙂\r\nend\n";
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    const CleanOutput first = Clean('\n', bytes.substr(0, cut), false);
    const char before = first.used == 0 ? '\n' : bytes[first.used - 1];
    EXPECT_EQ(first.text + Clean(before, bytes.substr(first.used), true).text, "é日本 🙂\nend\n")
        << cut;
  }
}

TEST(Cleaning, ALineThatWasGivenIsNotDrawnOver) {
  EXPECT_EQ(Clean('%', "\r50%\r60%", false).text, "\n60%");
  EXPECT_EQ(Clean('\r', "50%", false).text, "\n50%");
}

class ReadingALog : public ::testing::Test {
 protected:
  ReadJson Piece(const std::string& trial, const LogRequest& request) const {
    return ReadJson(*LogPieceJson(scratch_.path(), Proto<v1::Trial>("id: 1 " + trial), request));
  }

  Scratch scratch_;
};

TEST_F(ReadingALog, ATailStartsWithAWholeLine) {
  scratch_.Write(LogPath(1, 1), "first\nsecond\nthird\n");
  const ReadJson tail = Piece("attempts: 1 state: RUNNING", {.tail_bytes = 9});
  EXPECT_EQ(tail["text"].string_value(), "third\n");
  EXPECT_EQ(tail["start"].number_value(), 13);
  EXPECT_EQ(tail["end"].number_value(), 19);
  EXPECT_FALSE(tail["complete"].bool_value());
}

TEST_F(ReadingALog, ALongOneComesInPieces) {
  const std::string log = std::string((256 << 10) - 1, 'x') + "é\n";
  scratch_.Write(LogPath(1, 1), log);
  const ReadJson first = Piece("attempts: 2 state: RUNNING", {.attempt = 1, .offset = 0});
  EXPECT_TRUE(first["more"].bool_value());
  EXPECT_FALSE(first["complete"].bool_value());
  const ReadJson second =
      Piece("attempts: 2 state: RUNNING", {.attempt = 1, .offset = first["end"].number_value()});
  EXPECT_TRUE(second["complete"].bool_value());
  EXPECT_EQ(first["text"].string_value() + second["text"].string_value(), log);
}

TEST_F(ReadingALog, ATrialMayHaveNoneYet) {
  EXPECT_EQ(Piece("state: PENDING", {})["attempt"].number_value(), 0);
  EXPECT_TRUE(Piece("attempts: 1 state: SUCCEEDED", {})["complete"].bool_value());
  EXPECT_EQ(
      LogPieceJson(scratch_.path(), Proto<v1::Trial>("id: 1 attempts: 1"), {.attempt = 2}).status(),
      absl::NotFoundError("trial 1 has had 1 attempt"));
}

}  // namespace
}  // namespace covey::head
