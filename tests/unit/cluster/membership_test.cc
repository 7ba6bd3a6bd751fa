#include "head/cluster/membership.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/protocol.h"

namespace covey::head {
namespace {

class MembershipTest : public ::testing::Test {
 protected:
  static internal::WorkerMessage Hello(uint64_t number) {
    internal::WorkerMessage message;
    message.set_number(number);
    message.mutable_heartbeat();
    message.mutable_hello()->set_protocol_version(kProtocolVersion);
    message.mutable_hello()->mutable_node()->set_id(7);
    return message;
  }

  Effects effects_;
  Membership members_{std::chrono::seconds(10), {}, 0, 0, {}, effects_};
};

TEST_F(MembershipTest, AWorkerOfAnotherProtocolIsRefused) {
  internal::WorkerMessage hello = Hello(1);
  hello.mutable_hello()->set_protocol_version(kProtocolVersion + 1);
  hello.mutable_hello()->mutable_node()->set_release("9.1.0");
  const auto names_both = ::testing::AllOf(::testing::HasSubstr("it runs Covey 9.1.0 "),
                                           ::testing::HasSubstr("head runs Covey " COVEY_VERSION),
                                           ::testing::HasSubstr("run the same release on both"));
  EXPECT_THAT(members_.Receive(LinkId{1}, hello, {}).status().ToString(), names_both);
  EXPECT_THAT(effects_.log, ::testing::ElementsAre(names_both));
  EXPECT_TRUE(members_.nodes().empty());
}

TEST_F(MembershipTest, AGreetingWithGpusThatHaveNoNamesIsRefused) {
  internal::WorkerMessage hello = Hello(1);
  hello.mutable_hello()->mutable_node()->mutable_total()->set_gpu(20'000);
  EXPECT_FALSE(members_.Receive(LinkId{1}, hello, {}).ok());
}

TEST_F(MembershipTest, ALateGreetingFromAnOldLinkDoesNotDisplaceTheNewOne) {
  const Node* node = *members_.Receive(LinkId{2}, Hello(5), {});
  EXPECT_EQ(*members_.Receive(LinkId{1}, Hello(4), {}), nullptr);
  EXPECT_EQ(node->link, LinkId{2});
}

TEST_F(MembershipTest, ARefusedPortMeansNothingWhileTheLinkIsOpen) {
  const Node* node = *members_.Receive(LinkId{1}, Hello(1), {});
  members_.OnProbed(node->id(), true);
  EXPECT_EQ(members_.OnProbed(node->id(), false), nullptr);
  members_.OnLinkClosed(LinkId{1});
  EXPECT_EQ(members_.OnProbed(node->id(), false), node);
  EXPECT_EQ(node->lost_reason, "its worker is gone");
}

}  // namespace
}  // namespace covey::head
