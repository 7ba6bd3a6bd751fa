#include "head/deadlock/deadlock_detector.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/proto.h"

namespace covey::head {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

// Lease 12 is on node 1, lease 21 on node 2, and so on.
constexpr uint64_t kLeasesPerNode = 10;

std::string Wait(int number, int age_ms, const std::string& blocker) {
  return absl::StrCat("waits { number: ", number, " age_ms: ", age_ms,
                      " needed: 1 alternatives { count: 1 blockers { ", blocker, " } } }");
}

std::string Stuck(int lease, const std::string& name, const std::string& waits) {
  return absl::StrCat("stuck { lease: ", lease, " name: '", name, "' ", waits, " }");
}

class Deadlocks : public ::testing::Test, public DeadlockDetector::Listener {
 protected:
  using Leases = DeadlockDetector::Leases;
  using Starved = DeadlockDetector::Starved;

  internal::FromHead& Tell(NodeId node) override {
    return told_.emplace_back(node, internal::FromHead()).second;
  }

  // Every demand, and the actor or group with serial 100, needs one of `gpu_holders_` to end.
  std::optional<Starved> Starves(NodeId, uint64_t, const Leases& stuck) const override {
    return IfAllAreStuck("task child, which needs 1 GPU", stuck);
  }
  std::optional<Starved> Starves(ObjectId id, const Leases& stuck) const override {
    return id.serial == 100 ? IfAllAreStuck("actor Learner, which needs 1 GPU", stuck)
                            : std::nullopt;
  }

  std::optional<LeaseId> LeaseOf(ObjectId actor) const override {
    return actor.serial == 100 ? std::nullopt : std::optional(LeaseId{actor.serial});
  }

  std::optional<NodeId> NodeOf(LeaseId lease) const override {
    if (ended_.contains(lease)) return std::nullopt;
    return NodeId{Raw(lease) / kLeasesPerNode};
  }

  std::optional<Starved> IfAllAreStuck(const std::string& what, const Leases& stuck) const {
    if (gpu_holders_.empty() || !std::ranges::includes(stuck, gpu_holders_)) return std::nullopt;
    return Starved{what, gpu_holders_};
  }

  void Report(uint64_t node, const std::string& text) {
    internal::Waits& report = reports_[NodeId{node}];
    const uint64_t survey = report.survey();
    report = Proto<internal::Waits>(text);
    report.set_survey(std::max(survey, report.survey()));
    detector_.OnWaits(NodeId{node}, report);
    detector_.Check();
  }

  // Answers the surveys so far with what each node last reported. Returns the leases that fail.
  std::vector<uint64_t> AnswerSurveys() {
    for (const auto& [node, item] : std::exchange(told_, {})) {
      EXPECT_TRUE(item.has_survey()) << "a wait failed with no survey";
      reports_[node].set_survey(item.survey());
      detector_.OnWaits(node, reports_[node]);
      detector_.Check();
    }
    std::vector<uint64_t> failed;
    std::erase_if(told_, [&](const auto& entry) {
      const auto& [node, item] = entry;
      if (!item.has_fail_wait()) return false;
      last_ = item.fail_wait();
      EXPECT_EQ(NodeOf(LeaseId{last_.lease()}), node);
      failed.push_back(last_.lease());
      return true;
    });
    return failed;
  }

  void ReportTwoActorsThatWaitForEachOther() {
    Report(1, Stuck(11, "Relay.relay", Wait(1, 900, "lease: 21")));
    Report(2, Stuck(21, "Relay.relay", Wait(5, 800, "lease: 11")));
  }

  DeadlockDetector detector_{*this};
  std::vector<std::pair<NodeId, internal::FromHead>> told_;
  std::map<NodeId, internal::Waits> reports_;
  std::vector<LeaseId> gpu_holders_;
  Leases ended_;
  internal::FromHead::FailWait last_;
};

TEST_F(Deadlocks, TheYoungestWaitOfACycleFailsWithTheCycleSpelledOut) {
  ReportTwoActorsThatWaitForEachOther();
  ASSERT_THAT(AnswerSurveys(), ElementsAre(21));
  EXPECT_EQ(last_.wait(), 5);
  EXPECT_EQ(last_.failure().kind(), internal::Failure::DEADLOCK);
  EXPECT_EQ(last_.failure().message(),
            "deadlock: this wait can never end, because\n"
            "  Relay.relay #1 waits for a call to the process that runs Relay.relay #2\n"
            "  Relay.relay #2 waits for a call to the process that runs Relay.relay #1\n"
            "An actor whose calls all wait takes no other. Return the reference instead of waiting "
            "for it, or raise the actor's max_concurrency.");
}

TEST_F(Deadlocks, AnActorThatWaitsForItselfIsOne) {
  Report(1, Stuck(11, "Relay.relay", Wait(1, 900, "actor { serial: 11 }")));
  ASSERT_THAT(AnswerSurveys(), ElementsAre(11));
  EXPECT_THAT(last_.failure().message(),
              HasSubstr("\n  Relay.relay waits for a call to its own process\n"));
}

TEST_F(Deadlocks, ReportsFromDifferentMomentsFailNothing) {
  ReportTwoActorsThatWaitForEachOther();
  reports_[NodeId{1}].clear_stuck();
  EXPECT_THAT(AnswerSurveys(), IsEmpty());
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(Deadlocks, ACycleOfOtherWaitsIsSurveyedAgain) {
  ReportTwoActorsThatWaitForEachOther();
  reports_[NodeId{1}].mutable_stuck(0)->mutable_waits(0)->set_number(2);
  EXPECT_THAT(AnswerSurveys(), IsEmpty());
  EXPECT_THAT(AnswerSurveys(), ElementsAre(21));
}

TEST_F(Deadlocks, AnAnswerToAnEarlierHeadConfirmsNothing) {
  Report(1, "survey: 40 " + Stuck(11, "A.f", Wait(1, 900, "lease: 11")));
  detector_.Check();
  EXPECT_THAT(AnswerSurveys(), ElementsAre(11));
}

TEST_F(Deadlocks, OnlyOneWaitFailsHoweverLongItIsStillReported) {
  ReportTwoActorsThatWaitForEachOther();
  ASSERT_THAT(AnswerSurveys(), ElementsAre(21));
  ReportTwoActorsThatWaitForEachOther();
  EXPECT_THAT(told_, IsEmpty());

  // It catches the error, and does the same again.
  Report(2, Stuck(21, "Relay.relay", Wait(6, 10, "lease: 11")));
  EXPECT_THAT(AnswerSurveys(), ElementsAre(21));
}

TEST_F(Deadlocks, ANewSessionIsToldAgain) {
  ReportTwoActorsThatWaitForEachOther();
  ASSERT_THAT(AnswerSurveys(), ElementsAre(21));
  detector_.Forget(NodeId{2});
  ReportTwoActorsThatWaitForEachOther();
  EXPECT_THAT(AnswerSurveys(), ElementsAre(21));
}

TEST_F(Deadlocks, AYoungerWaitForTheCycleIsLeftAlone) {
  Report(3, Stuck(31, "onlooker", Wait(1, 5, "lease: 11")));
  ReportTwoActorsThatWaitForEachOther();
  EXPECT_THAT(AnswerSurveys(), ElementsAre(21));
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(Deadlocks, SeparateCyclesEachLoseAWaitButNotOneThatAnothersEndMayFree) {
  Report(1, Stuck(11, "a", Wait(1, 9, "lease: 11")) + Stuck(12, "b", Wait(1, 9, "lease: 12")) +
                Stuck(13, "c", Wait(1, 1, "lease: 13") + Wait(2, 1, "lease: 11")));
  EXPECT_THAT(AnswerSurveys(), UnorderedElementsAre(11, 12));
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(Deadlocks, AProcessGetsOnIfAnyOfItsWaitsCanEnd) {
  Report(1, Stuck(11, "A.f", Wait(1, 9, "lease: 11") + Wait(2, 9, "lease: 12")));
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(Deadlocks, AWaitEndsOnceEnoughOfItsObjectsAreReady) {
  const auto needing = [](int needed) {
    return Stuck(11, "A.f", absl::StrCat("waits { needed: ", needed, R"(
        alternatives { count: 2 blockers { lease: 12 } }
        alternatives { count: 1 blockers { lease: 12 } blockers { lease: 11 } } })"));
  };
  Report(1, needing(2));
  EXPECT_THAT(told_, IsEmpty());
  Report(1, needing(3));
  EXPECT_THAT(AnswerSurveys(), ElementsAre(11));
}

TEST_F(Deadlocks, ParentsThatHoldEveryGpuAndWaitForAnother) {
  gpu_holders_ = {LeaseId{11}, LeaseId{12}};
  const std::string first = Stuck(11, "parent", Wait(1, 900, "demand: 4"));
  Report(1, first);
  EXPECT_THAT(told_, IsEmpty());

  Report(1, first + Stuck(12, "parent", Wait(1, 800, "demand: 4")));
  ASSERT_THAT(AnswerSurveys(), ElementsAre(12));
  EXPECT_EQ(last_.failure().message(),
            "deadlock: this wait can never end, because\n"
            "  parent #1 waits for task child, which needs 1 GPU; what it needs is held by parent "
            "#2 and parent #1, which wait too\n"
            "Work that waits keeps what it holds. Run less of it at once, let it ask for less, or "
            "add a worker with more.");
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(Deadlocks, AHolderThatWillGetOnWillFreeItsGpu) {
  gpu_holders_ = {LeaseId{11}, LeaseId{12}};
  Report(1, Stuck(11, "parent", Wait(1, 9, "demand: 4")) +
                Stuck(12, "parent", Wait(1, 9, "lease: 13")) +
                Stuck(13, "middle", Wait(1, 9, "lease: 14")));
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(Deadlocks, ACycleMayPassThroughAnObjectMadeElsewhereAndAnActorThatCannotStart) {
  gpu_holders_ = {LeaseId{11}};
  Report(1, Stuck(11, "train", Wait(1, 9, "lease: 21")));
  Report(2, Stuck(21, "Feeder.next", Wait(1, 20, "object { node: 3 serial: 7 }")));
  EXPECT_THAT(told_, IsEmpty());

  Report(3, "making { object { node: 3 serial: 7 } blockers { actor { serial: 100 } } }");
  EXPECT_EQ(told_.size(), 3);
  ASSERT_THAT(AnswerSurveys(), ElementsAre(11));
  EXPECT_THAT(last_.failure().message(),
              HasSubstr("\n  train waits for a call to the process that runs Feeder.next\n"
                        "  Feeder.next waits for actor Learner, which needs 1 GPU; what it needs "
                        "is held by train\n"));
}

TEST_F(Deadlocks, WhatIsUnknownOrMakesNoSenseGetsOn) {
  ended_ = {LeaseId{11}};
  Report(1, Stuck(11, "ended", Wait(1, 9, "lease: 11")) +
                Stuck(21, "elsewhere", Wait(1, 9, "lease: 21")) + Stuck(12, "no waits", "") +
                Stuck(13, "no blocker", Wait(1, 9, "")) +
                Stuck(14, "no alternatives", "waits { needed: 5 }") +
                Stuck(15, "no process in the cycle", Wait(1, 9, "object { node: 1 }")) +
                "making { object { node: 1 } blockers { object { node: 1 } } }");
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(Deadlocks, ALongCycleHasAShortMessage) {
  constexpr int kLength = 20'000;
  for (int node = 1; node <= kLength; ++node) {
    const std::string next = absl::StrCat("lease: ", (node % kLength + 1) * kLeasesPerNode);
    reports_[NodeId(node)] =
        Proto<internal::Waits>(Stuck(node * kLeasesPerNode, "Ring.pass", Wait(1, node, next)));
    detector_.OnWaits(NodeId(node), reports_[NodeId(node)]);
  }
  detector_.Check();
  for (const auto& [node, item] : std::exchange(told_, {})) {
    reports_[node].set_survey(item.survey());
    detector_.OnWaits(node, reports_[node]);
  }
  detector_.Check();
  ASSERT_EQ(told_.size(), 1);
  EXPECT_THAT(told_[0].second.fail_wait().failure().message(),
              HasSubstr("Ring.pass #21\n  and so on, through 19980 more, back to the first\n"));
}

}  // namespace
}  // namespace covey::head
