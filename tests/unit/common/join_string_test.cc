#include "common/join_string.h"

#include <gtest/gtest.h>

#include "common/address.h"

namespace covey {
namespace {

TEST(JoinString, KeepsAnyTokenWhole) {
  const std::string pin(64, 'a');
  const JoinString parsed = JoinString::Parse(JoinString{"open-sesame", pin}.ToString());
  EXPECT_EQ(parsed.token, "open-sesame");
  EXPECT_EQ(parsed.pin, pin);
  for (const std::string& token : {std::string("covey1-short-pin"), "covey1-" + pin + "-", pin}) {
    EXPECT_EQ(JoinString::Parse(token).token, token);
    EXPECT_EQ(JoinString::Parse(token).pin, "");
  }
}

// What counts as loopback is sent the token in plaintext.
TEST(Loopback, IsNoNameThatOnlyLooksLikeIt) {
  for (const char* host : {"127.0.0.1", "127.0.1.1", "::1", "localhost"}) {
    EXPECT_TRUE(Address{host}.IsLoopback()) << host;
  }
  for (const char* host : {"127.example", "127.0.0.1.example", "localhost.example", "10.0.0.1"}) {
    EXPECT_FALSE(Address{host}.IsLoopback()) << host;
  }
}

}  // namespace
}  // namespace covey
