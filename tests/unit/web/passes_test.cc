#include "head/web/passes.h"

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include <gtest/gtest.h>

namespace covey::head {
namespace {

constexpr Duration kMoment = std::chrono::seconds(1);

class Signing : public ::testing::Test {
 protected:
  std::string Ticket() { return passes_.TicketFor("sesame", now_).value(); }
  std::string Key() { return passes_.KeyForToken("sesame", now_).value(); }

  Keyring keyring_{"sesame"};
  Passes passes_{keyring_};
  Instant now_;
};

TEST_F(Signing, OnlyTheTokenGetsATicketOrAKey) {
  for (const std::string& other : {std::string(), std::string("sesam"), Ticket(), Key()}) {
    EXPECT_EQ(passes_.TicketFor(other, now_), std::nullopt);
    EXPECT_EQ(passes_.KeyForToken(other, now_), std::nullopt);
  }
}

TEST_F(Signing, TheTokenAndAKeyAdmitAndATicketDoesNot) {
  EXPECT_TRUE(passes_.Admits("sesame", now_));
  EXPECT_TRUE(passes_.Admits(Key(), now_));
  EXPECT_FALSE(passes_.Admits(Ticket(), now_));
  EXPECT_FALSE(passes_.Admits("", now_));
}

TEST_F(Signing, ATicketWorksOnceAndBriefly) {
  const std::string used = Ticket();
  const std::string kept = Ticket();
  now_ += Passes::kTicketLife - kMoment;
  EXPECT_TRUE(passes_.Admits(passes_.KeyForTicket(used, now_).value(), now_));
  EXPECT_EQ(passes_.KeyForTicket(used, now_), std::nullopt);
  EXPECT_EQ(passes_.KeyForTicket(kept, now_ + kMoment), std::nullopt);
}

TEST_F(Signing, AKeyLastsWhileItIsUsed) {
  const std::string key = Key();
  for (int day = 0; day < 3; ++day) {
    now_ += Passes::kLongestDisuse - kMoment;
    EXPECT_TRUE(passes_.Admits(key, now_));
  }
  EXPECT_FALSE(passes_.Admits(key, now_ + Passes::kLongestDisuse));
}

TEST_F(Signing, BothEndWithTheirToken) {
  const std::string key = Key();
  const std::string ticket = Ticket();
  keyring_.SetTokens({.current = "new", .spare = "sesame"});
  EXPECT_TRUE(passes_.Admits(key, now_));
  keyring_.SetTokens({.current = "new"});
  EXPECT_FALSE(passes_.Admits(key, now_));
  EXPECT_EQ(passes_.KeyForTicket(ticket, now_), std::nullopt);
}

TEST_F(Signing, OneKeyTooManyEndsTheLongestUnused) {
  const std::string busy = Key();
  now_ += kMoment;
  const std::string idle = Key();
  now_ += kMoment;
  ASSERT_TRUE(passes_.Admits(busy, now_));
  for (size_t keys = 2; keys <= Passes::kMost; ++keys) Key();
  EXPECT_TRUE(passes_.Admits(busy, now_));
  EXPECT_FALSE(passes_.Admits(idle, now_));
}

}  // namespace
}  // namespace covey::head
