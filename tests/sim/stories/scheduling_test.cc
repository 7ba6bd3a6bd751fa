// Who gets what, and what those who wait are told.

#include <algorithm>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/sim/sim_cluster.h"

namespace covey::sim {
namespace {

using ::testing::HasSubstr;

std::string Needs(const std::string& resource, double amount) {
  return "resources { key: '" + resource + "' value: " + std::to_string(amount) + " } ";
}

Script Forever(const Started&) { return {.runs_for = 100h}; }

// Trials of uneven length, so that slots come free one at a time.
Script Uneven(const Started& trial) {
  return {.last_output = "y=" + trial.x, .runs_for = 1s + 137ms * (trial.trial % 7)};
}

TEST(Placement, WhatCanNeverFitFailsAtOnceOnAPrivateCluster) {
  SimCluster cluster({.cpus = 2, .is_private = true});
  cluster.Submit("large", 5, Needs("CPU", 3));
  EXPECT_EQ(cluster.Status("large").state(), v1::ExperimentStatus::FAILED);
  EXPECT_EQ(cluster.Status("large").state_reason(),
            "trial 1 needs 3 CPU, but the largest node (n1) has 2. Lower resources.cpu, or run it "
            "on a larger cluster");
}

TEST(Placement, OnAStandingClusterItSaysWhyThenFailsAloneAndCanBeResumed) {
  SimCluster cluster({.nodes = 2, .cpus = 2});
  cluster.Submit("large", 3, Needs("CPU", 3));
  cluster.Submit("small", 4);
  EXPECT_THAT(cluster.Status("large").wait_reason(),
              HasSubstr("trial 1 needs 3 CPU, but the largest node (n1) has 2"));
  EXPECT_EQ(cluster.Processes(), 4);
  cluster.RunFor(4min + 55s);
  EXPECT_EQ(Results(cluster, "small"), OneTo(4));
  EXPECT_EQ(cluster.Status("large").state(), v1::ExperimentStatus::RUNNING);
  cluster.RunFor(10s);
  EXPECT_EQ(cluster.Status("large").state(), v1::ExperimentStatus::FAILED);

  cluster.AddNode({{"CPU", 3}});
  cluster.Resume("large");
  cluster.RunToEnd("large");
  EXPECT_EQ(Results(cluster, "large"), OneTo(3));
  EXPECT_EQ(cluster.Status("large").counts().failed(), 0);
}

TEST(Placement, WaitsForItsFirstWorker) {
  SimCluster cluster({.nodes = 0});
  cluster.Submit("early", 2);
  EXPECT_THAT(cluster.Status("early").wait_reason(), HasSubstr("the cluster has no workers"));
  EXPECT_EQ(cluster.Total(), (Amounts{{"CPU", 0}}));
  cluster.RunFor(1min);
  cluster.AddNode({{"CPU", 1}});
  cluster.RunToEnd("early");
  EXPECT_EQ(Results(cluster, "early"), OneTo(2));
}

TEST(Placement, SaysWhenNoOneNodeHasItAll) {
  SimCluster cluster({.nodes = 0});
  cluster.AddNode({{"CPU", 8}});
  cluster.AddNode({{"CPU", 2}, {"GPU", 1}});
  cluster.Submit("both", 1, Needs("CPU", 4) + Needs("GPU", 1));
  cluster.Submit("fpga", 1, Needs("fpga", 1));
  EXPECT_THAT(cluster.Status("both").wait_reason(),
              HasSubstr("no one node has all that; the nearest (n2) has 2 CPU, 1 GPU"));
  EXPECT_THAT(cluster.Status("fpga").wait_reason(), HasSubstr("needs 1 fpga, but no node has any"));
}

TEST(Placement, ATinyRequestDoesNotStartTrialsWithoutBound) {
  head::ResourceTable table;
  Resources all;
  head::Request crumb;
  all.Set(kMemory, int64_t{1} << 34);
  crumb.amounts.Set(kMemory, 512);
  table.AddNode(NodeId{1}, "n1", all);
  for (uint64_t lease = 1; lease <= head::kMostLeasesOnANode; ++lease) {
    table.Grant(LeaseId{lease}, {head::kRootOwner, std::get<0>(Place(table, crumb, {})).front()});
  }
  EXPECT_EQ(std::get<head::Refusal>(Place(table, crumb, {})).kind, head::Refusal::Kind::kCrowded);
}

TEST(Placement, AWaitNamesTheHolders) {
  SimCluster cluster({.cpus = 4, .gpus = 2});
  cluster.program = Forever;
  cluster.Submit("a", 2, Needs("GPU", 1));
  cluster.Submit("b", 9, Needs("GPU", 1));
  cluster.Submit("c", 9, "parallel: 1");
  EXPECT_EQ(cluster.Status("b").wait_reason(),
            "trial 1 waits for 1 GPU: both are held by experiment a (trial 1 and trial 2)");
  EXPECT_EQ(cluster.Status("c").wait_reason(),
            "trial 2 waits for its turn: `parallel` allows 1 trial at once");
  EXPECT_EQ(cluster.Available(), (Amounts{{"CPU", 1}, {"GPU", 0}}));

  const v1::Owner a = cluster.Describe().owners(0);
  EXPECT_EQ(a.held().at("GPU"), 2);
  EXPECT_EQ(a.children(1).leases(0).gpus(0), "GPU-1");
}

TEST(Placement, AShareOfAGpuIsAShareOfOneDevice) {
  SimCluster cluster({.cpus = 8, .gpus = 2});
  cluster.program = Forever;
  cluster.Submit("shares", 3, Needs("GPU", 0.6));
  ASSERT_EQ(cluster.started().size(), 2);
  EXPECT_EQ(cluster.started()[0].env.at("CUDA_VISIBLE_DEVICES"), "GPU-0");
  EXPECT_EQ(cluster.started()[1].env.at("CUDA_VISIBLE_DEVICES"), "GPU-1");
  EXPECT_THAT(cluster.Status("shares").wait_reason(),
              HasSubstr("0.8 of 2 free, but not where it fits"));
}

TEST(Placement, TrialsThatNeedNoGpuKeepOffTheNodesThatHaveOne) {
  SimCluster cluster({.nodes = 1, .cpus = 2, .gpus = 1});
  const int plain = cluster.AddNode({{"CPU", 2}});
  cluster.Submit("plain", 2);
  for (const Started& trial : cluster.started()) {
    EXPECT_EQ(trial.node, plain);
    EXPECT_EQ(trial.env.at("CUDA_VISIBLE_DEVICES"), "");
  }
  EXPECT_EQ(cluster.started().size(), 2);
}

TEST(Placement, ThreadCountsFollowTheGrantUnlessTheUserSetsThem) {
  SimCluster cluster({.cpus = 8});
  cluster.Submit("half", 1, Needs("CPU", 0.5));
  cluster.Submit("one", 1);
  cluster.Submit("four", 1, Needs("CPU", 4));
  cluster.Submit("own", 1, "command { env { key: 'OMP_NUM_THREADS' value: '7' } }");
  std::vector<std::string> counts;
  for (const Started& trial : cluster.started()) counts.push_back(trial.env.at("OMP_NUM_THREADS"));
  EXPECT_THAT(counts, ::testing::ElementsAre("1", "1", "4", "7"));
}

TEST(Fairness, ALaterExperimentGetsHalfAsSlotsComeFree) {
  SimCluster cluster({.nodes = 2, .cpus = 4});
  cluster.program = Uneven;
  cluster.Submit("first", 1000);
  cluster.Submit("second", 1000);
  for (int i = 0; i < 5; ++i) {
    cluster.RunFor(2s);
    EXPECT_EQ(cluster.Status("first").counts().running(), 4);
    EXPECT_EQ(cluster.Status("second").counts().running(), 4);
  }
}

TEST(Fairness, ExperimentsTakeTurnsOnOneSlot) {
  SimCluster cluster({.cpus = 1});
  for (const char* name : {"a", "b", "c"}) cluster.Submit(name, 3);
  cluster.RunToEnd("c");
  std::string order;
  for (const Started& trial : cluster.started()) order += trial.experiment;
  EXPECT_EQ(order, "abcabcabc");
}

TEST(Fairness, ALargeRequestIsNotStarvedBySmallOnes) {
  SimCluster cluster({.cpus = 4});
  cluster.program = Uneven;
  cluster.Submit("small", 1000);
  cluster.Submit("large", 1, Needs("CPU", 4));
  cluster.RunFor(1200ms);
  EXPECT_THAT(cluster.Status("small").wait_reason(), HasSubstr("kept for experiment large"));
  cluster.RunFor(2s);
  EXPECT_EQ(Results(cluster, "large"), OneTo(1));
}

TEST(Fairness, SmallRequestsGetTheWholeNodeBetweenLargeOnes) {
  SimCluster cluster({.cpus = 4});
  cluster.Submit("large", 100, Needs("CPU", 4));
  cluster.Submit("small", 1000);
  cluster.RunFor(1500ms);
  EXPECT_EQ(cluster.Status("small").counts().running(), 4);
  cluster.RunFor(1s);
  EXPECT_EQ(cluster.Status("large").counts().running(), 1);
}

TEST(Fairness, WaitingForAGpuHoldsNoCpuBack) {
  SimCluster cluster({.cpus = 2, .gpus = 1});
  cluster.program = Forever;
  cluster.Submit("holder", 1, Needs("GPU", 1));
  cluster.Submit("waiter", 1, Needs("GPU", 1));
  cluster.Submit("plain", 1);
  EXPECT_EQ(cluster.Status("plain").counts().running(), 1);
}

}  // namespace
}  // namespace covey::sim
