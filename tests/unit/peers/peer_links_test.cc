#include <map>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/blobs.h"
#include "tests/support/scratch.h"
#include "tests/unit/peers/relay.h"
#include "worker/link/grpc_peer_links.h"

namespace covey::worker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const absl::Status kOk;
constexpr Duration kShortSilence = std::chrono::seconds(1);

// A store and links on a loopback port. It sends each parcel once, and records what it gets.
struct Worker : PeerLinks::Listener {
  struct Options {
    uint64_t node = 0;
    std::string token = "secret";
    uint64_t capacity = 64 * kMiB;
    Duration silence_limit = std::chrono::hours(1);
    bool attached = true;
  };

  explicit Worker(const Options& options) : links(options.silence_limit) {
    StartGrpc();
    port = links.Listen({"127.0.0.1", 0}, std::make_shared<Keyring>(options.token)).value()->port();
    store = Store::Create(options.capacity, scratch.path() / "spill", links, std::chrono::hours(1))
                .value();
    self.set_node(options.node);
    self.set_address("127.0.0.1:" + std::to_string(port));
    if (options.attached) Attach();
  }

  ~Worker() override {
    store->Close();
    links.Close();
  }

  void Attach() { links.Attach(*this, *store, self); }

  void Send(const internal::Peer& to, const std::string& payload) {
    unsent[NodeId{to.node()}].Add()->set_payload(payload);
    links.Wake(to);
  }

  void OnParcels(const internal::Peer& from, const ReliableStream::Parcels& parcels) override {
    last_sender = from;
    for (const internal::Parcel& parcel : parcels) received.push_back(parcel.payload());
  }
  void OnLinkBroken(NodeId node) override { broken.push_back(Raw(node)); }
  void TakeParcels(NodeId node, ReliableStream::Parcels& parcels) override {
    parcels.Swap(&unsent[node]);
  }

  Scratch scratch;
  GrpcPeerLinks links;
  std::unique_ptr<Store> store;
  internal::Peer self;
  int port = 0;
  std::map<NodeId, ReliableStream::Parcels> unsent;
  std::vector<std::string> received;
  internal::Peer last_sender;
  std::vector<uint64_t> broken;
};

internal::Peer Through(const Relay& relay, internal::Peer peer) {
  peer.set_address(relay.address());
  return peer;
}

TEST(Parcels, AnAnswerTakesTheCallersStream) {
  Worker a({.node = 1});
  Worker b({.node = 2});
  a.Send(b.self, "ping");
  ASSERT_TRUE(Eventually([&] { return !b.received.empty(); }));
  EXPECT_EQ(b.last_sender.address(), a.self.address());
  internal::Peer without_address;
  without_address.set_node(1);
  b.Send(without_address, "pong");
  ASSERT_TRUE(Eventually([&] { return !a.received.empty(); }));
  EXPECT_THAT(b.received, ElementsAre("ping"));
  EXPECT_THAT(a.received, ElementsAre("pong"));
}

TEST(Parcels, StayInOrderWhenBothSidesDialAtOnce) {
  Worker a({.node = 1});
  Worker b({.node = 2});
  std::vector<std::string> sent;
  for (int i = 0; i < 3000; ++i) {
    sent.push_back(std::to_string(i) + std::string(i % 100 == 0 ? 200'000 : 0, '.'));
    a.Send(b.self, sent.back());
    b.Send(a.self, sent.back());
    Yield();
  }
  ASSERT_TRUE(Eventually([&] { return a.received.size() + b.received.size() == 6000; }));
  EXPECT_TRUE(a.received == sent && b.received == sent);
  EXPECT_TRUE(a.broken.empty() && b.broken.empty());
}

TEST(Parcels, BothEndsHearOfABreakAndAWakeMendsIt) {
  Worker a({.node = 1});
  Worker b({.node = 2});
  Relay relay(b.port);
  a.Send(Through(relay, b.self), "before");
  ASSERT_TRUE(Eventually([&] { return b.received.size() == 1; }));
  relay.Cut();
  ASSERT_TRUE(Eventually([&] { return !a.broken.empty() && !b.broken.empty(); }));
  EXPECT_THAT(a.broken, ElementsAre(2));
  EXPECT_THAT(b.broken, ElementsAre(1));
  a.Send(Through(relay, b.self), "after");
  ASSERT_TRUE(Eventually([&] { return b.received.size() == 2; }));
}

TEST(Parcels, AreTurnedAwayUntilTheWorkerIsAttached) {
  Worker a({.node = 1});
  Worker b({.node = 2, .attached = false});
  a.Send(b.self, "early");
  ASSERT_TRUE(Eventually([&] { return !a.broken.empty(); }));
  b.Attach();
  a.Send(b.self, "again");
  ASSERT_TRUE(Eventually([&] { return !b.received.empty(); }));
  EXPECT_EQ(b.received.back(), "again");
}

TEST(Parcels, AForgottenWorkerIsCutOffWithoutAWordAndMayComeBack) {
  Worker a({.node = 1});
  Worker b({.node = 2});
  a.Send(b.self, "hello");
  ASSERT_TRUE(Eventually([&] { return !b.received.empty(); }));
  b.links.Forget(NodeId{1});
  ASSERT_TRUE(Eventually([&] { return !a.broken.empty(); }));
  a.Send(b.self, "back");
  ASSERT_TRUE(Eventually([&] { return b.received.size() == 2; }));
  EXPECT_TRUE(b.broken.empty());
}

TEST(Peers, AWrongTokenGetsNothingInOrOut) {
  Worker a({.node = 1, .token = "guess"});
  Worker b({.node = 2});
  ASSERT_EQ(Put(*b.store, 1, kMiB), kOk);
  const absl::Status refused = Read(*a.store, BlobOf(1, kMiB, {b.self}));
  EXPECT_TRUE(absl::IsUnavailable(refused));
  EXPECT_THAT(refused.ToString(), HasSubstr("the token is wrong"));
  Relay relay(b.port);
  a.Send(Through(relay, b.self), "hello");
  // The refusal comes after the parcel was written, or else before, and then it dials again.
  ASSERT_TRUE(Eventually([&] { return !a.broken.empty() || relay.connections() > 1; }));
  EXPECT_TRUE(b.received.empty());
}

TEST(Peers, AWorkerAtAnothersAddressDoesNotAnswerForIt) {
  Worker a({.node = 1});
  Worker b({.node = 2});
  ASSERT_EQ(Put(*b.store, 1, kMiB), kOk);
  internal::Peer former = b.self;
  former.set_node(3);
  EXPECT_EQ(Read(*a.store, BlobOf(1, kMiB, {former})),
            absl::UnavailableError("cannot fetch the value from the worker at " + former.address() +
                                   ": another worker has that address now"));
  a.Send(former, "hello");
  ASSERT_TRUE(Eventually([&] { return !a.broken.empty(); }));
  EXPECT_TRUE(b.received.empty());
}

TEST(Pull, BringsBlobsOfAnySizeAtOnceFromMemoryAndFromDisk) {
  Worker a({.node = 1});
  Worker b({.node = 2, .capacity = 16 * kMiB});
  const std::vector<uint64_t> sizes = {0, 1, 70'000, 4 * kMiB, 8 * kMiB + 1, 16 * kMiB, 9 * kMiB};
  for (size_t i = 0; i < sizes.size(); ++i) ASSERT_EQ(Put(*b.store, i, sizes[i]), kOk);
  FiberGroup callers;
  for (size_t i = 0; i < sizes.size(); ++i) {
    callers.Spawn(
        [&, i] { EXPECT_EQ(Read(*a.store, BlobOf(i, sizes[i], {a.self, b.self})), kOk); });
  }
  callers.Join();
  EXPECT_EQ(a.store->stored_bytes(), b.store->stored_bytes());
  for (size_t i = 0; i < sizes.size(); ++i) b.store->Drop(Id(i));
  EXPECT_TRUE(Eventually([&] { return b.store->stored_bytes() == 0; }));
}

TEST(Pull, AMissingCopyOrOneOfAnotherSizeIsNotFound) {
  Worker a({.node = 1});
  Worker b({.node = 2});
  ASSERT_EQ(Put(*b.store, 1, 8 * kMiB), kOk);
  EXPECT_TRUE(absl::IsNotFound(Read(*a.store, BlobOf(2, kMiB, {a.self, b.self}))));
  EXPECT_TRUE(absl::IsNotFound(Read(*a.store, BlobOf(1, 100, {b.self}))));
  EXPECT_TRUE(absl::IsNotFound(Read(*a.store, BlobOf(1, 9 * kMiB, {b.self}))));
  EXPECT_EQ(a.store->stored_bytes(), 0);
}

TEST(Pull, WaitsPastTheSilenceLimitForAWorkerThatIsRestoringTheBlob) {
  Worker a({.node = 1, .silence_limit = 2 * kShortSilence});
  Worker b({.node = 2, .capacity = kMiB, .silence_limit = 2 * kShortSilence});
  ASSERT_EQ(Put(*b.store, 1, kMiB), kOk);
  ASSERT_TRUE(b.store->Allocate(Id(2), kMiB).ok());
  Event returned;
  FiberGroup caller;
  caller.Spawn([&] {
    EXPECT_EQ(Read(*a.store, BlobOf(1, kMiB, {b.self})), kOk);
    returned.Notify();
  });
  EXPECT_FALSE(returned.Wait(Clock::now() + 3 * kShortSilence));
  b.store->Unpin(Id(2));
}

// Worker `a` pulls from `b`, and the network between them stops after the first few megabytes.
class FrozenPull : public testing::Test {
 protected:
  static constexpr uint64_t kSize = 48 * kMiB;

  void Start(Duration silence_limit) {
    a_.emplace(Worker::Options{.node = 1, .silence_limit = silence_limit});
    b_.emplace(Worker::Options{.node = 2, .silence_limit = silence_limit});
    relay_.emplace(b_->port);
    relay_->FreezeAfter(6 * kMiB);
    ASSERT_EQ(Put(*b_->store, 1, kSize), kOk);
    caller_.Spawn(
        [&] { outcome_ = Read(*a_->store, BlobOf(1, kSize, {Through(*relay_, b_->self)})); });
    ASSERT_TRUE(Eventually([&] { return relay_->frozen(); }));
    b_->store->Drop(Id(1));
  }

  void ExpectFailureThatLeavesNothing(const std::string& why) {
    caller_.Join();
    EXPECT_TRUE(absl::IsUnavailable(outcome_));
    EXPECT_THAT(outcome_.ToString(), HasSubstr(why));
    EXPECT_EQ(a_->store->stored_bytes(), 0);
    EXPECT_TRUE(Eventually([&] { return b_->store->stored_bytes() == 0; }));
  }

  std::optional<Relay> relay_;
  std::optional<Worker> a_;
  std::optional<Worker> b_;
  absl::Status outcome_;
  FiberGroup caller_;
};

TEST_F(FrozenPull, BothEndsGiveUpByThemselves) {
  Start(kShortSilence);
  ExpectFailureThatLeavesNothing("it has sent nothing for 1 s");
}

TEST_F(FrozenPull, EndsWhenTheConnectionDoes) {
  Start(std::chrono::hours(1));
  relay_->Cut();
  ExpectFailureThatLeavesNothing("cannot fetch the value from the worker at");
}

TEST_F(FrozenPull, ForgetEndsItAtOnce) {
  Start(std::chrono::hours(1));
  a_->links.Forget(NodeId{2});
  caller_.Join();
  relay_->Cut();
  ExpectFailureThatLeavesNothing("it has left the cluster");
}

TEST_F(FrozenPull, CloseReturnsOnlyOnceTheBlobIsUnpinned) {
  Start(kShortSilence);
  b_->links.Close();
  EXPECT_EQ(b_->store->stored_bytes(), 0);
}

}  // namespace
}  // namespace covey::worker
