// Leases for tasks: where they go, whose turn it is, and what blocked processes lend.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/proto.h"
#include "tests/unit/head_runtime/stage.h"

namespace covey::head {
namespace {

using internal::Failure;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TEST(Tasks, ADemandGetsAsManyLeasesAsItWantsAndItsOwnNodeFirst) {
  Stage stage({Cpus(2), Cpus(2)});
  const Queue queue = stage.Demand(stage.StartJob(1), "f", Wants(Cpus(1)), 3);
  std::vector<int> nodes;
  for (const auto& [lease, process] : stage.processes()) nodes.push_back(process.node);
  EXPECT_THAT(nodes, ElementsAre(1, 1, 0));
  EXPECT_EQ(stage.processes().begin()->second.hosting.tasks().caller().address(), "worker1:1");

  stage.Redemand(queue, 0);
  EXPECT_THAT(stage.processes(), SizeIs(3));
  for (const LeaseId lease : stage.LeasesOf(queue)) stage.Exit(lease);
  EXPECT_EQ(stage.Available(), Cpus(4));
  EXPECT_THAT(stage.core().Describe().owners(0).children(), IsEmpty());
  EXPECT_THAT(stage.rows(), SizeIs(1)) << "the job's";
}

TEST(Tasks, ShapesSayWhereTheyGo) {
  Stage stage({{{"disk", 1}}, Cpus(4), Cpus(4)});
  const Caller driver = stage.StartJob(0);
  const auto nodes_for = [&](const std::string& shape, int leases) {
    std::vector<int> nodes;
    for (const LeaseId lease :
         stage.LeasesOf(stage.Demand(driver, "f", Proto<internal::Shape>(shape), leases))) {
      nodes.push_back(stage.processes().at(lease).node);
    }
    return nodes;
  };
  EXPECT_THAT(nodes_for("spread: true", 3), ::testing::UnorderedElementsAre(0, 1, 2));
  EXPECT_THAT(nodes_for("needs_cpu_node: true", 1), ElementsAre(1));
  EXPECT_THAT(nodes_for("amounts { cpu: 30000 } on_node { node: 3 soft: true }", 2),
              ElementsAre(2));
  EXPECT_THAT(nodes_for("amounts { cpu: 10000 } on_node { node: 1 soft: true }", 1),
              ElementsAre(1));

  const auto refusal_for = [&](const std::string& shape) {
    return stage.RefusalOf(stage.Demand(driver, "f", Proto<internal::Shape>(shape), 1))->message();
  };
  EXPECT_THAT(refusal_for("on_node { node: 9 }"), HasSubstr("not a worker of this cluster"));
  EXPECT_THAT(refusal_for("amounts { cpu: 10000 } on_node { node: 1 }"),
              HasSubstr("needs 1 CPU, but the node that it must run on (n1) has 1 disk"));
}

TEST(Tasks, WhatFitsNoNodeFailsAtOnceOnAPrivateCluster) {
  Stage stage({Cpus(2)}, /*is_private=*/true);
  const Caller driver = stage.StartJob(0);
  const Failure* failure = stage.RefusalOf(stage.Demand(driver, "f", Wants({{"abacus", 1}}), 1));
  EXPECT_EQ(failure->kind(), Failure::TASK_UNSCHEDULABLE);
  EXPECT_EQ(
      failure->message(),
      "task f needs 1 abacus, but no node has any (the largest, n1, has 2 CPU). Ask for less, "
      "or start the cluster with more");
  EXPECT_EQ(stage.Death(stage.StartActor(driver, "A", Wants(Cpus(3)))).kind(),
            Failure::ACTOR_UNSCHEDULABLE);
}

TEST(Tasks, OnAStandingClusterTheDriverIsToldOnceAndItFailsInTime) {
  Stage stage({});
  const Caller driver =
      stage.StartJob(stage.AddNode({}, "for_driver: true"), "placement_timeout_ms: 60000");
  const Queue small = stage.Demand(driver, "small", {}, 1);
  stage.RunFor(1500ms);
  EXPECT_THAT(stage.notices(),
              ElementsAre("task small needs nothing, but the cluster has no workers; it "
                          "fails unless a worker that fits joins within 1 min\n"));
  stage.AddNode(Cpus(2));
  EXPECT_THAT(stage.LeasesOf(small), SizeIs(1));

  const ObjectId first = stage.StartActor(driver, "A", Wants(Cpus(3)));
  const ObjectId second = stage.StartActor(driver, "A", Wants(Cpus(3)));
  stage.RunFor(58s);
  EXPECT_FALSE(stage.Told(first).has_death());
  stage.RunFor(4s);
  EXPECT_EQ(stage.Death(first).kind(), Failure::ACTOR_UNSCHEDULABLE);
  EXPECT_EQ(stage.Death(second).kind(), Failure::ACTOR_UNSCHEDULABLE);
  EXPECT_THAT(stage.notices(), SizeIs(2));
}

TEST(Tasks, AnActorThatWaitsLongIsMentionedAndHoldsNoTaskBack) {
  Stage stage({Cpus(2)});
  const Caller driver = stage.StartJob(0);
  stage.StartActor(driver, "Holder", Wants(Cpus(1)));
  stage.StartActor(driver, "Large", Wants(Cpus(2)));
  EXPECT_THAT(stage.LeasesOf(stage.Demand(driver, "f", Wants(Cpus(1)), 5)), SizeIs(1));
  stage.RunFor(1min);
  EXPECT_THAT(stage.notices(), ElementsAre("actor Large waits for 2 CPU: both are held by job "
                                           "train.py (actor Holder and tasks f)\n"));
  EXPECT_THAT(stage.reclaimed(), IsEmpty());
  EXPECT_THAT(stage.core().Describe().owners(0).children(2).wait_reason(),
              HasSubstr("; 5 such tasks wait"));
}

TEST(Tasks, AnEnvironmentThatCannotStartRefusesTheDemandAndABadNodeDoesNot) {
  Stage stage({Cpus(1), Cpus(1)});
  const Queue queue = stage.Demand(stage.StartJob(0), "f", Wants(Cpus(1)), 1);
  stage.Exit(stage.LeasesOf(queue)[0], "cause: NODE_FAULT error: 'cannot fork'");
  EXPECT_EQ(stage.processes().at(stage.LeasesOf(queue)[0]).node, 1);
  stage.Exit(stage.LeasesOf(queue)[0], "cause: NOT_STARTED error: 'no python3'");
  EXPECT_EQ(stage.RefusalOf(queue)->kind(), Failure::ENVIRONMENT);
  EXPECT_EQ(stage.RefusalOf(queue)->message(), "task f cannot start: no python3");
  EXPECT_THAT(stage.processes(), IsEmpty());
}

TEST(Tasks, LeasesAreKilledWithTheirCallersNodeAndReclaimedFromOneThatDrains) {
  Stage stage({Cpus(1), Cpus(1), Cpus(1)});
  const Queue parents = stage.Demand(stage.StartJob(0), "parent", Wants(Cpus(1)), 2);
  const Queue children =
      stage.Demand(stage.In(stage.LeasesOf(parents)[1]), "child", Wants(Cpus(1)), 1);
  ASSERT_EQ(children.node, 1);
  stage.LoseNode(1);
  EXPECT_THAT(stage.LeasesOf(children), IsEmpty());

  const LeaseId on_last_node = stage.LeasesOf(parents)[1];
  stage.DrainNode(2);
  EXPECT_THAT(stage.reclaimed(), ElementsAre(on_last_node));
}

TEST(Fairness, ALongQueueMakesRoomForAnActorAndForAGroup) {
  Stage stage({Cpus(2), Cpus(2)});
  const Caller driver = stage.StartJob(0);
  const Queue queue = stage.Demand(driver, "f", Wants(Cpus(1)), 100);
  const ObjectId actor = stage.StartActor(driver, "A", Wants(Cpus(2)));
  stage.RunFor(150ms);
  EXPECT_FALSE(stage.IsAlive(actor)) << "the leases have their quantum";
  stage.RunFor(150ms);
  EXPECT_TRUE(stage.IsAlive(actor));
  stage.Kill(driver, actor);
  EXPECT_THAT(stage.LeasesOf(queue), SizeIs(4));

  const ObjectId group = stage.StartGroup(driver, {Cpus(2), Cpus(2)});
  stage.RunFor(300ms);
  EXPECT_EQ(stage.DescribeGroup(driver, group).state(), internal::GroupState::CREATED);
}

TEST(Fairness, JobsGetEqualSharesAndSoDoTheQueuesOfOneAndThenNothingMoves) {
  Stage stage({Cpus(8)});
  const Caller first = stage.StartJob(0);
  const Queue a = stage.Demand(first, "a", Wants(Cpus(1)), 100);
  const Queue b = stage.Demand(first, "b", Wants(Cpus(1)), 100);
  const Queue c = stage.Demand(stage.StartJob(0), "c", Wants(Cpus(1)), 100);
  stage.RunFor(1s);
  EXPECT_THAT(stage.LeasesOf(a), SizeIs(2));
  EXPECT_THAT(stage.LeasesOf(b), SizeIs(2));
  EXPECT_THAT(stage.LeasesOf(c), SizeIs(4));
  const size_t reclaims = stage.reclaimed().size();
  stage.RunFor(10s);
  EXPECT_THAT(stage.reclaimed(), SizeIs(reclaims));
}

TEST(Fairness, QueuesTakeTurnsOnOneCpu) {
  Stage stage({Cpus(1)});
  const Caller driver = stage.StartJob(0);
  const std::vector queues = {stage.Demand(driver, "a", Wants(Cpus(1)), 9),
                              stage.Demand(driver, "b", Wants(Cpus(1)), 9),
                              stage.Demand(driver, "c", Wants({{"CPU", 0.75}}), 9)};
  std::string order;
  stage.RunFor(100ms);
  for (int turn = 0; turn < 6; ++turn, stage.RunFor(200ms)) {
    for (size_t i = 0; i < queues.size(); ++i)
      order.append(stage.LeasesOf(queues[i]).size(), "abc"[i]);
  }
  EXPECT_EQ(order, "abcabc");
}

TEST(Fairness, AnExperimentGetsItsShareFromALongQueue) {
  Stage stage({Cpus(4)});
  const Queue queue = stage.Demand(stage.StartJob(0), "f", Wants(Cpus(1)), 100);
  ExperimentState state(Proto<internal::ExperimentRecord>(R"(experiment {
      command { args: "trial" } resources { key: "CPU" value: 1 } search: "grid"
      parameters { name: "x" range { integer: true min: 1 max: 9 step: 1 } } })"));
  stage.core().Run({"sweep", "sweep"}, std::move(state));
  stage.RunFor(1s);
  EXPECT_THAT(stage.LeasesOf(queue), SizeIs(2));
  EXPECT_EQ(stage.core().Find("sweep")->Status().counts().running(), 2);
}

TEST(Fairness, ATaskThatNeverEndsDoesNotLetALargeRequestBlockTheRest) {
  Stage stage({Cpus(2)});
  stage.honours_reclaims = false;
  const Caller driver = stage.StartJob(0);
  stage.Demand(driver, "server", Wants(Cpus(1)), 1);
  stage.Demand(driver, "large", Wants(Cpus(2)), 1);
  const Queue small = stage.Demand(driver, "small", Wants(Cpus(1)), 1);
  EXPECT_THAT(stage.core().Describe().owners(0).children(2).wait_reason(),
              HasSubstr("kept for tasks large"));
  stage.RunFor(11s);
  EXPECT_THAT(stage.LeasesOf(small), SizeIs(1));
}

TEST(Lending, AChildGetsItsParentsCpuAtOnceAheadOfNewParentsButNeverItsGpu) {
  Stage stage({{{"CPU", 1}, {"GPU", 1}}});
  const Queue parents =
      stage.Demand(stage.StartJob(0), "parent", Wants({{"CPU", 1}, {"GPU", 1}}), 1);
  const LeaseId parent = stage.LeasesOf(parents)[0];
  const Queue others = stage.Demand(stage.StartJob(0), "other", Wants(Cpus(1)), 9);
  stage.Lend(parent);
  EXPECT_EQ(stage.Available(), (Amounts{{"CPU", 1}, {"GPU", 0}}));
  EXPECT_TRUE(stage.core().Describe().owners(0).children(0).leases(0).lent());

  const Queue children = stage.Demand(stage.In(parent), "child", Wants(Cpus(1)), 9);
  EXPECT_THAT(stage.LeasesOf(children), SizeIs(1));
  stage.RunFor(5s);
  EXPECT_THAT(stage.LeasesOf(others), IsEmpty());
  EXPECT_THAT(stage.reclaimed(), IsEmpty());
}

TEST(Lending, TheLenderResumesAtOnceAndTheBorrowerIsReclaimed) {
  Stage stage({Cpus(2)});
  stage.honours_reclaims = false;
  const Caller driver = stage.StartJob(0);
  const LeaseId parent = stage.LeaseOf(stage.StartActor(driver, "Parent", Wants(Cpus(1))));
  stage.Lend(parent);
  const Queue children = stage.Demand(stage.In(parent), "child", Wants(Cpus(1)), 2);
  const LeaseId borrower = stage.LeasesOf(children)[0];
  stage.Lend(parent, false);
  EXPECT_EQ(stage.Available(), Cpus(0));
  stage.RunFor(1s);
  EXPECT_THAT(stage.reclaimed(), ElementsAre(borrower));
  stage.Exit(borrower);
  EXPECT_THAT(stage.LeasesOf(children), SizeIs(1));
}

TEST(Lending, OtherWorkGetsIdleCpusQuicklyThenSlowlyThenNotAtAll) {
  Stage stage({Cpus(1)});
  const Queue barrier = stage.Demand(stage.StartJob(0), "meet", Wants(Cpus(1)), 100);
  const auto block_and_wait = [&](Duration time) {
    stage.Lend(stage.LeasesOf(barrier).back());
    stage.RunFor(time);
    return stage.LeasesOf(barrier).size();
  };
  EXPECT_EQ(block_and_wait(40ms), 1);
  EXPECT_EQ(block_and_wait(60ms), 2);
  EXPECT_EQ(block_and_wait(100ms), 3);
  EXPECT_EQ(block_and_wait(100ms), 4);
  EXPECT_EQ(block_and_wait(450ms), 4);
  for (size_t leases = 5; leases <= 64; ++leases) ASSERT_EQ(block_and_wait(550ms), leases);
  EXPECT_EQ(block_and_wait(10s), 64);
  EXPECT_THAT(stage.core().Describe().owners(0).children(0).wait_reason(),
              HasSubstr("with 64 of those for each CPU, the limit, it goes only to deeper work"));

  const Caller inside = stage.In(stage.LeasesOf(barrier)[0]);
  EXPECT_THAT(stage.LeasesOf(stage.Demand(inside, "child", Wants(Cpus(1)), 1)), SizeIs(1));
}

TEST(Lending, ManyParentsWithChildrenNeedFewProcesses) {
  Stage stage({Cpus(2)});
  const Queue parents = stage.Demand(stage.StartJob(0), "parent", Wants(Cpus(1)), 500);
  const Queue children =
      stage.Demand(stage.In(stage.LeasesOf(parents)[0]), "child", Wants(Cpus(1)), 0);
  for (int round = 0; round < 250; ++round) {
    const std::vector<LeaseId> blocked = stage.LeasesOf(parents);
    ASSERT_THAT(blocked, SizeIs(2));
    for (const LeaseId parent : blocked) stage.Lend(parent);
    stage.Redemand(children, 20);
    stage.RunFor(70ms);
    ASSERT_THAT(stage.LeasesOf(children), SizeIs(2));
    stage.Redemand(children, 0);
    for (const LeaseId child : stage.LeasesOf(children)) stage.Exit(child);
    for (const LeaseId parent : blocked) stage.Lend(parent, false);
  }
}

TEST(Lending, DeepRecursionGoesDownBeforeItGoesSideways) {
  Stage stage({Cpus(1)});
  Caller caller = stage.StartJob(0);
  for (size_t depth = 1; depth <= 200; ++depth) {
    const Queue queue = stage.Demand(caller, "half", Wants(Cpus(1)), 2);
    ASSERT_THAT(stage.LeasesOf(queue), SizeIs(1));
    ASSERT_THAT(stage.processes(), SizeIs(depth));
    stage.Lend(stage.LeasesOf(queue)[0]);
    caller = stage.In(stage.LeasesOf(queue)[0]);
  }
}

TEST(Lending, ANodeThatItHasOversubscribedKeepsAllItsLeasesThroughARestartOfTheHead) {
  Stage stage({Cpus(1)});
  const ObjectId parent = stage.StartActor(stage.StartJob(0), "Parent", Wants(Cpus(1)));
  stage.Lend(stage.LeaseOf(parent));
  const ObjectId child = stage.StartActor(stage.In(parent), "Child", Wants(Cpus(1)));
  stage.Lend(stage.LeaseOf(child));
  const Queue tasks = stage.Demand(stage.In(child), "f", Wants(Cpus(1)), 1);
  const std::vector<LeaseId> leases = stage.LeasesOf(tasks);
  stage.RestartHead();
  stage.RunFor(5s);
  EXPECT_THAT(stage.processes(), SizeIs(3));
  EXPECT_EQ(stage.LeasesOf(tasks), leases);
  EXPECT_EQ(stage.Available(), Cpus(0));
}

TEST(Lending, ParentsThatHoldEveryGpuAndWaitForOneMoreAreADeadlock) {
  Stage stage({{{"CPU", 4}, {"GPU", 2}}});
  const internal::Shape shape = Wants({{"CPU", 1}, {"GPU", 1}});
  const std::vector<LeaseId> parents =
      stage.LeasesOf(stage.Demand(stage.StartJob(0), "parent", shape, 2));
  const Queue children = stage.Demand(stage.In(parents[0]), "child", shape, 2);
  const auto report = [&](size_t stuck_parents) {
    internal::Waits& waits = *stage.Say(0).mutable_waits();
    for (const internal::FromHead& item : stage.Heard(0)) {
      if (item.has_survey()) waits.set_survey(item.survey());
    }
    for (size_t i = 0; i < stuck_parents; ++i) {
      auto& stuck = *waits.add_stuck() = Proto<internal::Waits::Stuck>(
          "name: 'parent' waits { number: 1 needed: 1 alternatives { count: 1 blockers {} } }");
      stuck.set_lease(Raw(parents[i]));
      stuck.mutable_waits(0)->mutable_alternatives(0)->mutable_blockers(0)->set_demand(
          children.number);
    }
    stage.Settle();
    return stage.Heard(0).back().fail_wait().failure().message();
  };
  EXPECT_EQ(report(1), "");
  EXPECT_EQ(report(1), "");
  EXPECT_EQ(report(2), "");
  EXPECT_THAT(report(2), HasSubstr("task child, which needs 1 CPU, 1 GPU"));
}

}  // namespace
}  // namespace covey::head
