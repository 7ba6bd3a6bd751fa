#include "head/objects/object_directory.h"

#include <absl/strings/str_join.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/objects/fake_head.h"

namespace covey::head {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr NodeId kA{1};
constexpr NodeId kB{2};
constexpr NodeId kC{3};

// All come from kA, and show as their serials.
constexpr ObjectId kX = {kA, 7};
constexpr ObjectId kY = {kA, 8};
constexpr ObjectId kActor = {kA, 9};

std::string Show(const internal::Value& value) {
  if (value.has_failure()) return internal::Failure::Kind_Name(value.failure().kind());
  if (!value.has_blob()) return value.data();
  std::string text = absl::StrCat("blob ", value.blob().id().serial(), " at");
  for (const auto& copy : value.blob().copies()) {
    absl::StrAppend(&text, " ", NodeId{copy.node()} == kHeadsCopy ? "the head" : copy.address());
  }
  return text;
}

std::string Show(const internal::FromHead& item) {
  if (item.has_free()) return absl::StrCat("free ", item.free().serial());
  if (item.has_upload()) return absl::StrCat("upload ", item.upload().object().serial());
  if (item.has_node_lost()) return absl::StrCat("lost ", item.node_lost().node());
  if (item.has_ready()) {
    return absl::StrCat("ready ", item.ready().id().serial(), " ", Show(item.ready().value()));
  }
  const internal::FromHead::Make& make = item.make();
  return absl::StrCat(
      "make ", make.id().serial(), " depth ", make.depth(),
      make.has_lost_blob() ? absl::StrCat(" for blob ", make.lost_blob().serial()) : "");
}

class Directory : public ::testing::Test {
 protected:
  Directory() {
    for (const NodeId node : {kA, kB, kC}) head_.Join(node);
    directory_->EndRecovery();
  }

  // What the node has been sent since the last call.
  std::string Told(NodeId node) {
    directory_->CheckInvariants();
    return absl::StrJoin(std::exchange(head_.told[node], {}), ", ",
                         [](std::string* out, const auto& item) { *out += Show(item); });
  }

  void Keep(NodeId node, ObjectId id, const std::optional<internal::Value>& value) {
    directory_->OnKeep(node, KeepOf(id, value));
  }

  void HoldAndWatch(NodeId node, ObjectId id, uint32_t depth = 0) {
    directory_->OnHold(node, id);
    directory_->OnWatch(node, WatchOf(id, depth));
  }

  void Preserve(const std::vector<ObjectId>& objects) {
    directory_->HoldFor(kActor, objects);
    directory_->Preserve(kActor, objects);
  }

  // Returns the number to flush.
  uint64_t Lose(NodeId node) {
    head_.Leave(node);
    std::vector<NodeId> others;
    others.reserve(head_.peers.size());
    for (const auto& [other, peer] : head_.peers) others.push_back(other);
    directory_->OnNodeLost(node, absl::StrCat("n", Raw(node), " was lost: unplugged"), others);
    return ++losses_;
  }

  void LoseAndFlush(NodeId node) {
    const uint64_t number = Lose(node);
    for (const auto& [other, peer] : head_.peers) directory_->OnFlushed(other, number);
  }

  void Restart() {
    head_.told.clear();
    losses_ = 0;
    directory_.emplace(head_);
    for (const auto& [id, value] : head_.disk) directory_->Restore(id, value);
  }

  FakeHead head_;
  std::optional<ObjectDirectory> directory_{head_};
  uint64_t losses_ = 0;
};

TEST_F(Directory, FreesAnObjectOnEveryKeeperOnceItsLastHolderGoes) {
  directory_->OnHold(kA, kX);
  directory_->OnHold(kC, kX);
  directory_->OnHold(kC, kX);
  Keep(kA, kX, Large(1, {kB}));
  Keep(kB, kX, Large(1, {kB}));
  directory_->OnRelease(kA, kX);
  directory_->OnRelease(kA, kX);
  EXPECT_EQ(Told(kA), "");

  directory_->OnRelease(kC, kX);
  EXPECT_EQ(Told(kA), "free 7");
  EXPECT_EQ(Told(kB), "free 7");
  EXPECT_EQ(Told(kC), "");
  EXPECT_EQ(directory_->size(), 0);
}

TEST_F(Directory, SendsNoFreeThatCouldCrossTheFirstWordsOfAnObjectsMaker) {
  directory_->OnHold(kB, kX);
  Keep(kB, kX, Large(1, {kA, kB}));
  directory_->OnRelease(kB, kX);
  EXPECT_EQ(Told(kB), "free 7");

  directory_->OnHold(kA, kX);
  Keep(kA, kX, Large(1, {kA}));
  EXPECT_EQ(Told(kA), "");
  directory_->OnRelease(kA, kX);
  EXPECT_EQ(Told(kA), "free 7");
}

TEST_F(Directory, FreesAtOnceWhatIsKeptAndNotHeld) {
  Keep(kB, kX, Small("late", {kY}));
  EXPECT_EQ(Told(kB), "free 7");
  EXPECT_EQ(directory_->size(), 0);
}

TEST_F(Directory, FreesALongChainWithItsFirstLink) {
  constexpr uint64_t kLinks = 300'000;
  directory_->OnHold(kB, kX);
  for (uint64_t i = 0; i < kLinks; ++i) Keep(kA, kX.Plus(i), Small("", {kX.Plus(i + 1)}));
  EXPECT_EQ(directory_->size(), kLinks + 1);
  directory_->OnRelease(kB, kX);
  EXPECT_EQ(head_.told[kA].size(), kLinks);
  EXPECT_EQ(directory_->size(), 0);
}

TEST_F(Directory, AsksTheMakerOnceAndAgainOnlyForADeeperWatch) {
  HoldAndWatch(kB, kX, 1);
  HoldAndWatch(kC, kX, 1);
  EXPECT_EQ(Told(kA), "make 7 depth 1");
  HoldAndWatch(kC, kX, 3);
  Keep(kA, kX, std::nullopt);
  EXPECT_EQ(Told(kA), "make 7 depth 3");

  directory_->OnRelease(kB, kX);
  Keep(kA, kX, Small("v"));
  Keep(kA, kX, Small("other"));
  EXPECT_EQ(Told(kB), "");
  EXPECT_EQ(Told(kC), "ready 7 v");
  HoldAndWatch(kB, kX);
  EXPECT_EQ(Told(kB), "ready 7 v");
}

TEST_F(Directory, AnswersAWatchThatComesBeforeAnyHold) {
  directory_->OnWatch(kB, WatchOf(kX));
  Keep(kA, kX, Small("v"));
  EXPECT_EQ(Told(kB), "ready 7 v");
  EXPECT_EQ(directory_->size(), 0);
}

TEST_F(Directory, AnswersWithTheCopiesThatAreLeft) {
  directory_->OnHold(kA, kX);
  Keep(kA, kX, Large(1, {kB, NodeId{99}}));
  Keep(kC, kX, Large(1, {kB, kC}));
  HoldAndWatch(kA, kX);
  EXPECT_EQ(Told(kA), "ready 7 blob 1 at host2:1 host3:1");
  LoseAndFlush(kB);
  HoldAndWatch(kA, kX);
  EXPECT_EQ(Told(kA), "lost 2, ready 7 blob 1 at host3:1");
}

TEST_F(Directory, HasABlobMadeAgainOnlyWhenItIsLostAndWanted) {
  directory_->OnHold(kC, kX);
  Keep(kA, kX, Large(1, {kB}));
  LoseAndFlush(kB);
  EXPECT_EQ(Told(kA), "lost 2");
  HoldAndWatch(kC, kX);
  EXPECT_EQ(Told(kA), "make 7 depth 0 for blob 1");

  Keep(kA, kX, Large(2, {kB}));
  EXPECT_EQ(Told(kA), "make 7 depth 0 for blob 2");
  Keep(kA, kX, Large(3, {kA}));
  EXPECT_EQ(Told(kC), "lost 2, ready 7 blob 3 at host1:1");
}

TEST_F(Directory, ASecondBlobDoesNotStandButIsFreed) {
  directory_->OnHold(kA, kX);
  Keep(kB, kX, Large(1, {kB}));
  Keep(kC, kX, Large(2, {kC}));
  HoldAndWatch(kA, kX);
  EXPECT_EQ(Told(kA), "ready 7 blob 1 at host2:1");
  directory_->OnRelease(kA, kX);
  EXPECT_EQ(Told(kC), "free 7");
}

TEST_F(Directory, FailsWhatALostNodeWasMakingOrAloneHadAndSaysWhy) {
  HoldAndWatch(kB, kX);
  directory_->OnHold(kC, kY);
  Keep(kA, kY, Large(1, {kA}));
  Lose(kA);
  EXPECT_THAT(head_.told[kB].back().ready().value().failure().message(),
              HasSubstr("n1 was lost: unplugged"));
  EXPECT_EQ(Told(kB), "lost 1, ready 7 OWNER_DIED");
  HoldAndWatch(kC, kY);
  EXPECT_EQ(Told(kC), "lost 1, ready 8 OBJECT_LOST");

  HoldAndWatch(kB, {NodeId{0xff}, 1});
  EXPECT_THAT(head_.told[kB].back().ready().value().failure().message(),
              HasSubstr("node 00000000000000ff has left the cluster"));
}

TEST_F(Directory, ALostNodesHoldsLastUntilAllOthersHaveFlushed) {
  for (const ObjectId id : {kX, kY}) {
    directory_->OnHold(kB, id);
    Keep(kA, id, Small("v"));
  }
  const uint64_t number = Lose(kB);
  directory_->OnFlushed(kA, number);
  directory_->OnFlushed(kC, number + 1);
  directory_->OnHold(kC, kX);
  EXPECT_EQ(Told(kA), "lost 2");
  directory_->OnFlushed(kC, number);
  EXPECT_EQ(Told(kA), "free 8");
}

TEST_F(Directory, AReferenceMayPassThroughANodeThatIsLostBeforeItHoldsIt) {
  directory_->OnHold(kA, kX);
  Keep(kA, kX, Small("v"));
  const uint64_t number = Lose(kB);
  directory_->OnRelease(kA, kX);
  directory_->OnFlushed(kA, number);
  directory_->OnHold(kC, kX);
  directory_->OnFlushed(kC, number);
  EXPECT_EQ(Told(kA), "lost 2");
  directory_->OnRelease(kC, kX);
  EXPECT_EQ(Told(kA), "free 7");
}

TEST_F(Directory, ANodeThatIsLostBeforeItFlushesPassesTheWaitOn) {
  directory_->OnHold(kB, kX);
  Keep(kA, kX, Small("v"));
  directory_->OnFlushed(kA, Lose(kB));
  const uint64_t second = Lose(kC);
  EXPECT_EQ(Told(kA), "lost 2, lost 3");
  directory_->OnFlushed(kA, second);
  EXPECT_EQ(Told(kA), "free 7");
}

TEST_F(Directory, ANodeThatReturnsKeepsItsNewHoldsAndNoneOfItsCopies) {
  for (const ObjectId id : {kX, kY}) {
    directory_->OnHold(kB, id);
    Keep(kA, id, std::nullopt);
  }
  const uint64_t number = Lose(kB);
  head_.Join(kB);
  Keep(kA, kX, Large(1, {kB}));
  HoldAndWatch(kB, kX);
  directory_->OnFlushed(kA, number);
  directory_->OnFlushed(kC, number);
  EXPECT_EQ(Told(kA), "lost 2, make 7 depth 0 for blob 1, free 8");
}

TEST_F(Directory, ASmallValueOutlivesItsNodeAndThenTheHead) {
  directory_->OnHold(kB, kX);
  Keep(kA, kX, Small("outer", {kY}));
  Keep(kC, kY, Small("inner"));
  EXPECT_THAT(head_.disk, IsEmpty());
  LoseAndFlush(kA);

  Restart();
  Keep(kC, kY, Small("inner"));
  HoldAndWatch(kB, kX);
  directory_->EndRecovery();
  EXPECT_EQ(Told(kB), "ready 7 outer");
  EXPECT_EQ(Told(kC), "");

  directory_->OnRelease(kB, kX);
  EXPECT_EQ(Told(kC), "free 8");
  EXPECT_THAT(head_.disk, IsEmpty());
}

TEST_F(Directory, InfersNothingFromAbsenceWhileItRecovers) {
  Restart();
  const ObjectId orphan = {NodeId{99}, 5};
  Keep(kB, kY, Small("unheld"));
  HoldAndWatch(kC, orphan);
  directory_->Adopt(kActor);
  EXPECT_EQ(Told(kB) + Told(kC), "");
  EXPECT_THAT(directory_->TakeUnheld(), IsEmpty());

  // Work goes on between the nodes that are back.
  HoldAndWatch(kC, kX);
  Keep(kA, kX, std::nullopt);
  EXPECT_EQ(Told(kA), "make 7 depth 0");

  const uint64_t number = Lose(kA);
  directory_->EndRecovery();
  directory_->OnFlushed(kB, number);
  EXPECT_EQ(Told(kB), "lost 1");
  directory_->OnFlushed(kC, number);
  EXPECT_EQ(Told(kB), "free 8");
  EXPECT_EQ(Told(kC), "lost 1, ready 7 OWNER_DIED, ready 5 OWNER_DIED");
  EXPECT_THAT(directory_->TakeUnheld(), ElementsAre(kActor));
}

TEST_F(Directory, AnActorsIdIsMadeByTheHeadWhichHearsOfItsLastHandle) {
  directory_->OnHold(kB, kActor);
  directory_->Adopt(kActor);
  directory_->HoldFor(kActor, {kX});
  Keep(kC, kX, Small("class"));
  HoldAndWatch(kB, kActor);
  EXPECT_EQ(Told(kA), "");
  LoseAndFlush(kA);
  directory_->Make(kActor, Small("up"));
  directory_->Make(kActor, Small("again"));
  EXPECT_EQ(Told(kB), "lost 1, ready 9 up");

  directory_->OnRelease(kB, kActor);
  directory_->OnHold(kC, kActor);
  EXPECT_THAT(directory_->TakeUnheld(), IsEmpty());
  directory_->OnRelease(kC, kActor);
  EXPECT_THAT(directory_->TakeUnheld(), ElementsAre(kActor));
  EXPECT_THAT(directory_->TakeUnheld(), IsEmpty());

  directory_->ReleaseFor(kActor);
  directory_->Disown(kActor);
  EXPECT_EQ(Told(kC), "lost 1, free 7");
  EXPECT_EQ(directory_->size(), 0);
}

TEST_F(Directory, TheHeadMayWaitForAValueItself) {
  directory_->HoldFor(kActor, {kX, kY});
  EXPECT_EQ(directory_->Await(kX, 2), nullptr);
  EXPECT_EQ(Told(kA), "make 7 depth 2");
  Keep(kA, kX, Small("v"));
  EXPECT_THAT(directory_->TakeReady(), ElementsAre(kX));
  EXPECT_EQ(directory_->Await(kX, 2)->data(), "v");

  LoseAndFlush(kA);
  EXPECT_EQ(Show(*directory_->Await(kY, 2)), "OWNER_DIED");
  EXPECT_THAT(directory_->TakeReady(), IsEmpty());
}

constexpr BlobId kBlob = {NodeId{}, 1};

TEST_F(Directory, WhatIsPreservedOutlastsTheHeadAndEveryKeeperWithAllThatItContains) {
  Preserve({kX});
  Keep(kA, kX, Large(1, {kA, kB}, {kY}));
  Keep(kA, kY, Small("inner"));
  EXPECT_EQ(Told(kA), "upload 7");
  LoseAndFlush(kA);
  EXPECT_EQ(Told(kB), "lost 1, upload 7");
  EXPECT_FALSE(*directory_->IsSaved({kX}));
  directory_->OnUploaded(kX, kBlob);
  EXPECT_TRUE(*directory_->IsSaved({kX}));

  head_.Leave(kB);
  Restart();
  Preserve({kX});
  directory_->EndRecovery();
  HoldAndWatch(kC, kX);
  HoldAndWatch(kC, kY);
  EXPECT_EQ(Told(kC), "ready 7 blob 1 at the head, ready 8 inner");

  // The file stays for as long as it is the only copy of what is still held.
  directory_->ReleaseFor(kActor);
  EXPECT_THAT(directory_->TakeSpareFiles(), IsEmpty());
  Keep(kC, kX, Large(1, {kHeadsCopy, kC}, {kY}));
  EXPECT_THAT(directory_->TakeSpareFiles(), ElementsAre(kBlob));
  directory_->OnRelease(kC, kX);
  directory_->OnRelease(kC, kY);
  EXPECT_EQ(Told(kC), "free 7");
  EXPECT_THAT(head_.disk, IsEmpty());
}

TEST_F(Directory, AnUploadThatFailedOrWhoseFileIsGoneIsOrderedAgain) {
  Preserve({kY});
  Keep(kA, kY, Small("outer", {kX}));
  Keep(kA, kX, Large(1, {kA}));
  internal::ToHead::NotUploaded news;
  kX.WriteTo(news.mutable_object());
  news.set_why("no room");
  directory_->OnNotUploaded(kA, news);
  EXPECT_EQ(directory_->IsSaved({kY}).status().message(), "no room");
  Preserve({kY});
  EXPECT_EQ(Told(kA), "upload 7, upload 7");
  directory_->OnUploaded(kX, kBlob);

  Restart();
  Preserve({kY});
  directory_->ForgetFilesBut({});
  Keep(kA, kX, Large(1, {kA}));
  EXPECT_EQ(Told(kA), "upload 7");
}

}  // namespace
}  // namespace covey::head
