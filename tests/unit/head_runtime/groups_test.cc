// Placement groups.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/head_runtime/stage.h"

namespace covey::head {
namespace {

using internal::Failure;
using internal::GroupState;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

TEST(Groups, EachStrategyPlacesInItsWay) {
  Stage stage({Cpus(2), Cpus(3)}, /*is_private=*/true);
  const Caller driver = stage.StartJob(0);
  const auto nodes_for = [&](const std::vector<Amounts>& bundles, const std::string& strategy) {
    const ObjectId group = stage.StartGroup(driver, bundles, "strategy: " + strategy);
    const GroupState state = stage.DescribeGroup(driver, group);
    stage.RemoveGroup(driver, group);
    EXPECT_EQ(stage.Available(), stage.Total());
    return std::vector(state.nodes().begin(), state.nodes().end());
  };
  const std::vector three = {Cpus(1), Cpus(1), Cpus(1)};
  EXPECT_THAT(nodes_for(three, "PACK"), ElementsAre(2, 2, 2));
  EXPECT_THAT(nodes_for(three, "STRICT_PACK"), ElementsAre(2, 2, 2));
  EXPECT_THAT(nodes_for(three, "SPREAD"), UnorderedElementsAre(1, 1, 2));
  EXPECT_THAT(nodes_for(three, "STRICT_SPREAD"), IsEmpty());
  EXPECT_THAT(nodes_for({Cpus(1), Cpus(3)}, "STRICT_SPREAD"), ElementsAre(1, 2));
  EXPECT_THAT(nodes_for({Cpus(1.5), Cpus(1.5), Cpus(1), Cpus(1)}, "PACK"), ElementsAre(2, 2, 1, 1));
  EXPECT_THAT(nodes_for({Cpus(2), Cpus(2)}, "STRICT_PACK"), IsEmpty());
}

TEST(Groups, OneThatCannotBePlacedFailsItsObjectAndItsWorkWithTheReason) {
  Stage stage({Cpus(2), Cpus(2)});
  const Caller driver = stage.StartJob(0, "placement_timeout_ms: 5000");
  const ObjectId group = stage.StartGroup(driver, {Cpus(1), Cpus(3)}, "name: 'g'");
  const Queue queue = stage.Demand(driver, "f", NeedsIn(group, Cpus(1)), 1);
  EXPECT_THAT(
      stage.core().Describe().owners(0).children(1).wait_reason(),
      HasSubstr("task f waits for its placement group: placement group \"g\" has a bundle"));
  EXPECT_EQ(stage.Available(), stage.Total());
  stage.RunFor(7s);
  EXPECT_EQ(stage.ValueOf(group)->failure().kind(), Failure::TASK_UNSCHEDULABLE);
  EXPECT_THAT(stage.ValueOf(group)->failure().message(),
              HasSubstr("has a bundle that needs 3 CPU, but the largest node (n1) has 2"));
  EXPECT_EQ(stage.RefusalOf(queue)->kind(), Failure::GROUP_REMOVED);
}

TEST(Groups, WorkRunsInItsBundleOnThatBundlesDevices) {
  Stage stage({{{"CPU", 4}, {"GPU", 2}}});
  const Caller driver = stage.StartJob(0);
  const ObjectId group =
      stage.StartGroup(driver, {{{"CPU", 1}, {"GPU", 1}}, {{"CPU", 2}, {"GPU", 1}}});
  EXPECT_EQ(stage.ValueOf(group)->data(), "ready");
  const Amounts outside = {{"CPU", 1}, {"GPU", 0}};
  EXPECT_EQ(stage.Available(), outside);

  const Queue shares = stage.Demand(driver, "f", NeedsIn(group, {{"GPU", 0.5}}, 0), 3);
  ASSERT_THAT(stage.LeasesOf(shares), SizeIs(2));
  const ObjectId actor = stage.StartActor(driver, "A", NeedsIn(group, {{"CPU", 2}, {"GPU", 1}}));
  EXPECT_NE(stage.processes().at(stage.LeaseOf(actor)).grant.gpus(0),
            stage.processes().at(stage.LeasesOf(shares)[1]).grant.gpus(0));
  EXPECT_EQ(stage.Available(), outside);

  const v1::Owner job = stage.core().Describe().owners(0);
  EXPECT_EQ(job.held().at("CPU"), 3);
  EXPECT_TRUE(job.children(2).leases(0).in_group());
  EXPECT_THAT(job.children(1).wait_reason(),
              HasSubstr("in its placement group, the only one is held"));
  EXPECT_THAT(stage.RefusalOf(stage.Demand(driver, "f", NeedsIn(group, Cpus(3)), 1))->message(),
              HasSubstr("needs 3 CPU, which fits no bundle"));
  EXPECT_THAT(stage.Death(stage.StartActor(driver, "A", NeedsIn(group, {}, 2))).message(),
              HasSubstr("has 2 bundles"));
}

TEST(Groups, RemovalKillsItsWorkAndFreesNothingUntilThatIsGone) {
  Stage stage({Cpus(2)});
  const Caller driver = stage.StartJob(0);
  const ObjectId group = stage.StartGroup(driver, {Cpus(2)}, "name: 'g'");
  const ObjectId actor = stage.StartActor(driver, "A", NeedsIn(group, Cpus(1)), "max_restarts: -1");
  const ObjectId waiting = stage.StartActor(driver, "B", NeedsIn(group, Cpus(2)));
  const LeaseId lease = stage.LeaseOf(actor);
  stage.stops_hang = true;
  stage.RemoveGroup(driver, group);
  EXPECT_EQ(stage.Death(actor).message(),
            R"(actor A on n1 was killed since placement group "g" was removed)");
  EXPECT_EQ(stage.Death(waiting).kind(), Failure::GROUP_REMOVED);
  EXPECT_EQ(stage.Ask(driver, "find_group { name: 'g' }").failure().kind(), Failure::NOT_FOUND);
  EXPECT_EQ(stage.Available(), Cpus(0));
  stage.Exit(lease, "cause: STOPPED");
  EXPECT_EQ(stage.Available(), Cpus(2));
  EXPECT_EQ(stage.DescribeGroup(driver, group).state(), GroupState::REMOVED);
  EXPECT_EQ(stage.RefusalOf(stage.Demand(driver, "f", NeedsIn(group, {}), 1))->kind(),
            Failure::GROUP_REMOVED);
}

TEST(Groups, OneEndsWithItsOwnerUnlessItIsDetached) {
  Stage stage({Cpus(3)});
  const Caller driver = stage.StartJob(0);
  const ObjectId owner = stage.StartActor(driver, "Owner", {});
  stage.StartGroup(stage.In(owner), {Cpus(2)});
  stage.StartGroup(stage.In(owner), {Cpus(1)}, "name: 'kept' detached: true");
  stage.EndJob(driver);
  stage.RestartHead();
  EXPECT_EQ(stage.Available(), Cpus(2));
  EXPECT_EQ(stage.Ask(stage.StartJob(0), "find_group { name: 'kept' }").groups(0).state(),
            GroupState::CREATED);
}

TEST(Groups, TwoThatEachLoseANodeKeepNothingSoThatOneIsPlacedWhole) {
  const Amounts x = {{"x", 1}};
  const Amounts y = {{"y", 1}};
  Stage stage({x, x, y, y});
  const Caller driver = stage.StartJob(stage.AddNode({}, "for_driver: true"));
  const ObjectId first = stage.StartGroup(driver, {x, y});
  const ObjectId second = stage.StartGroup(driver, {x, y});
  const ObjectId actor = stage.StartActor(driver, "A", NeedsIn(first, y), "max_restarts: 1");
  const ObjectId mortal = stage.StartActor(driver, "B", NeedsIn(second, x));
  const int first_x = static_cast<int>(stage.DescribeGroup(driver, first).nodes(0)) - 1;
  const int second_y = static_cast<int>(stage.DescribeGroup(driver, second).nodes(1)) - 1;

  stage.LoseNode(first_x);
  EXPECT_EQ(stage.DescribeGroup(driver, first).state(), GroupState::RESCHEDULING);
  EXPECT_EQ(stage.Available()["y"], 1);
  EXPECT_FALSE(stage.IsAlive(actor));
  stage.LoseNode(second_y);
  EXPECT_EQ(stage.DescribeGroup(driver, first).state(), GroupState::CREATED);
  EXPECT_THAT(stage.DescribeGroup(driver, second).reason(),
              HasSubstr("held by job train.py (group"));
  EXPECT_TRUE(stage.IsAlive(actor));
  EXPECT_THAT(stage.Death(mortal).message(), HasSubstr("gave up its bundles when n4 was lost"));
}

TEST(Groups, CpusLentInABundleServeItAndDeeperWorkOutsideButNothingElse) {
  Stage stage({Cpus(1)});
  const Caller driver = stage.StartJob(0);
  const ObjectId group = stage.StartGroup(driver, {Cpus(1)});
  const ObjectId parent = stage.StartActor(driver, "Parent", NeedsIn(group, Cpus(1)));
  const Queue unrelated = stage.Demand(driver, "unrelated", Wants(Cpus(1)), 1);
  stage.Lend(stage.LeaseOf(parent));
  stage.RunFor(2s);
  EXPECT_THAT(stage.LeasesOf(unrelated), IsEmpty());
  EXPECT_EQ(stage.Available(), Cpus(0));

  const Queue outside = stage.Demand(stage.In(parent), "outside", Wants(Cpus(1)), 2);
  EXPECT_THAT(stage.LeasesOf(outside), SizeIs(1));
  const Queue inside = stage.Demand(stage.In(parent), "inside", NeedsIn(group, Cpus(1)), 2);
  EXPECT_THAT(stage.LeasesOf(inside), SizeIs(1));
  stage.RunFor(100ms);
  EXPECT_THAT(stage.LeasesOf(outside), IsEmpty());
}

TEST(Groups, OneAndItsWorkCarryOnThroughARestartOfTheHead) {
  Stage stage({Cpus(2), Cpus(2)});
  const Caller driver = stage.StartJob(0);
  const ObjectId group = stage.StartGroup(driver, {Cpus(2), Cpus(2)});
  const ObjectId next = stage.StartGroup(driver, {Cpus(1)});
  const ObjectId actor = stage.StartActor(driver, "A", NeedsIn(group, Cpus(2), 1));
  const Queue tasks = stage.Demand(driver, "f", NeedsIn(group, Cpus(1)), 9);
  const std::vector<LeaseId> leases = stage.LeasesOf(tasks);
  stage.RestartHead();
  stage.RunFor(2s);
  EXPECT_EQ(stage.LeasesOf(tasks), leases);
  EXPECT_TRUE(stage.IsAlive(actor));

  stage.RemoveGroup(driver, group);
  EXPECT_THAT(stage.processes(), IsEmpty());
  EXPECT_EQ(stage.DescribeGroup(driver, next).state(), GroupState::CREATED);
}

}  // namespace
}  // namespace covey::head
