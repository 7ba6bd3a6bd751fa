// Every point gets exactly one result, and nothing is left held, whatever breaks.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/sim/sim_cluster.h"

namespace covey::sim {
namespace {

using Fate = SimCluster::Fate;

void ExpectCleanEnd(SimCluster& cluster, const std::string& name, int points) {
  cluster.RunToEnd(name);
  cluster.RunFor(30s);
  EXPECT_EQ(Results(cluster, name), OneTo(points));
  EXPECT_EQ(cluster.Trials(name).size(), points);
  EXPECT_EQ(cluster.Available(), cluster.Total());
  EXPECT_EQ(cluster.Processes(), 0);
}

SimWorker::Program RunsFor(Duration duration) {
  return [=](const Started& trial) { return Script{"begun\n", "y=" + trial.x, duration}; };
}

TEST(NodeFaults, AKilledNodeLeavesBothTotalsAtOnceAndCostsNoRetry) {
  SimCluster cluster({.nodes = 2});
  cluster.Submit("sweep", 12);
  cluster.RunFor(1500ms);
  cluster.KillNode(0);
  EXPECT_EQ(cluster.Total(), (Amounts{{"CPU", 2}}));
  EXPECT_EQ(cluster.Available(), (Amounts{{"CPU", 0}}));
  ExpectCleanEnd(cluster, "sweep", 12);
}

TEST(NodeFaults, APointWhoseNodeDiesBeforeItStartsIsNotSkipped) {
  SimCluster cluster({.nodes = 2});
  cluster.FreezeNode(0, true);
  cluster.Submit("sweep", 40);
  cluster.KillNode(0);
  ExpectCleanEnd(cluster, "sweep", 40);
  EXPECT_EQ(cluster.started().size(), 40);
}

TEST(NodeFaults, AFrozenNodeIsLostAndEndsItsOldWorkBeforeItRejoins) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.program = [](const Started& trial) {
    return Script{.last_output = "y=" + trial.x, .runs_for = 1min, .takes_to_die = 3s};
  };
  cluster.Submit("sweep", 2);
  cluster.FreezeNode(0, true);
  cluster.RunFor(9s);
  EXPECT_EQ(cluster.Total().at("CPU"), 2);
  cluster.RunFor(2s);
  EXPECT_EQ(cluster.Total().at("CPU"), 1);

  cluster.FreezeNode(0, false);
  cluster.RunFor(2s);
  EXPECT_EQ(cluster.Total().at("CPU"), 1);
  EXPECT_EQ(cluster.started().size(), 2);
  cluster.RunFor(2s);
  EXPECT_EQ(cluster.Total().at("CPU"), 2);
  EXPECT_EQ(cluster.Describe().nodes(0).name(), "n1");
  ExpectCleanEnd(cluster, "sweep", 2);
}

TEST(NodeFaults, TheResultOfASupersededAttemptDoesNotCount) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.program = [](const Started& trial) {
    return trial.attempt == 1 ? Script{.last_output = "y=99"} : Script{"", "y=1", 1min};
  };
  cluster.Submit("sweep", 1);
  cluster.FreezeNode(0, true);
  cluster.RunFor(15s);
  cluster.FreezeNode(0, false);
  ExpectCleanEnd(cluster, "sweep", 1);
}

TEST(NodeFaults, ABrokenLinkThatComesBackCostsNothing) {
  SimCluster cluster({});
  cluster.Submit("sweep", 10);
  for (int i = 0; i < 5; ++i) {
    cluster.RunFor(950ms);
    cluster.BreakLink(0);
  }
  ExpectCleanEnd(cluster, "sweep", 10);
  EXPECT_EQ(cluster.started().size(), 10);
}

TEST(NodeFaults, ThreeLostNodesFailThePoint) {
  SimCluster cluster({.nodes = 4});
  cluster.Submit("poison", 1);
  for (int i = 0; i < 3; ++i) cluster.KillNode(cluster.started().back().node);
  EXPECT_EQ(cluster.Trials("poison")[0].error().kind(), v1::TrialError::NODES_LOST);
  EXPECT_EQ(cluster.Total().at("CPU"), 2);
}

TEST(NodeFaults, DrainingUsesNoRetryHoweverOften) {
  SimCluster cluster({.nodes = 5});
  cluster.Submit("moved", 1);
  for (int i = 0; i < 4; ++i) cluster.DrainNode(cluster.started().back().node);
  ExpectCleanEnd(cluster, "moved", 1);
  EXPECT_EQ(cluster.Total().at("CPU"), 2);
}

TEST(NodeFaults, ANodeThatCannotStartProcessesIsQuarantined) {
  SimCluster cluster({.nodes = 2});
  cluster.program = [](const Started& trial) {
    return trial.node == 0 ? Script{.node_fault = "cannot fork"}
                           : Script{.last_output = "y=" + trial.x};
  };
  cluster.Submit("sweep", 20);
  EXPECT_EQ(cluster.Describe().nodes(0).state_reason(), "is quarantined: cannot fork");
  ExpectCleanEnd(cluster, "sweep", 20);
}

TEST(NodeFaults, ABrokenNodeFailsNoPointWhileTheOthersAreBusy) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.program = [](const Started& trial) {
    return trial.node == 1 ? Script{.node_fault = "no room"} : Script{"", "y=" + trial.x, 1h};
  };
  cluster.Submit("sweep", 3);
  ExpectCleanEnd(cluster, "sweep", 3);
}

TEST(NodeFaults, APrivateClusterWhoseNodeIsBrokenEndsWithTheCause) {
  SimCluster cluster({.is_private = true});
  cluster.program = [](const Started&) { return Script{.node_fault = "no room"}; };
  cluster.Submit("sweep", 3);
  EXPECT_EQ(cluster.Status("sweep").state(), v1::ExperimentStatus::FAILED);
  EXPECT_THAT(cluster.Status("sweep").state_reason(), ::testing::HasSubstr("no room"));
  EXPECT_EQ(cluster.Status("sweep").counts().failed(), 0);
}

TEST(NodeFaults, APortThatNeverAnsweredSaysNothingOfItsWorker) {
  SimCluster cluster({.nodes = 2, .ports_are_blocked = true});
  cluster.program = RunsFor(1min);
  cluster.Submit("sweep", 4);
  cluster.BreakLink(0);
  cluster.KillHead();
  cluster.StartHead();
  ExpectCleanEnd(cluster, "sweep", 4);
  EXPECT_EQ(cluster.started().size(), 4);

  cluster.KillNode(0);
  cluster.RunFor(11s);
  EXPECT_EQ(cluster.Total().at("CPU"), 2);
}

TEST(NodeFaults, ATrialThatEndsAsItsWorkerShutsDownRunsAgain) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.program = [](const Started& trial) {
    return Script{.last_output = trial.attempt == 1 ? "y=99" : "y=1"};
  };
  cluster.Submit("sweep", 1);
  cluster.FreezeNode(0, true);
  cluster.RunFor(2s);
  cluster.DrainNode(0);
  cluster.FreezeNode(0, false);
  ExpectCleanEnd(cluster, "sweep", 1);
}

TEST(HeadFaults, ATrialThatAStalledHeadHoldsUpDoesNotTimeOut) {
  SimCluster cluster({});
  cluster.program = [](const Started&) {
    return Script{std::string(100 << 20, '.'), "\ny=1", 30s};
  };
  cluster.to_head = [](const internal::WorkerMessage& message) {
    return message.reports().empty() ? Fate::kDeliver : Fate::kDrop;
  };
  cluster.Submit("sweep", 1, "timeout { seconds: 5 } log_limit: 1000000000");
  cluster.FreezeHead(true);
  cluster.RunFor(8s);
  EXPECT_EQ(cluster.Processes(), 1);
}

TEST(HeadFaults, ARestartedHeadAdoptsRunningTrialsAndTheResultsItMissed) {
  SimCluster cluster({.nodes = 2});
  cluster.program = [](const Started& trial) {
    return Script{"begun\n", "y=" + trial.x, trial.trial % 2 == 0 ? 5s : 2min};
  };
  cluster.Submit("sweep", 10);
  cluster.RunFor(7s);
  cluster.KillHead();
  cluster.RunFor(1min);
  cluster.StartHead();
  ExpectCleanEnd(cluster, "sweep", 10);
  EXPECT_EQ(cluster.started().size(), 10);
  EXPECT_EQ(cluster.Log("sweep", 6, 1), "begun\ny=6");
}

TEST(HeadFaults, ARestartedHeadWaitsForANodeThatHasNotReportedYet) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.program = RunsFor(30s);
  cluster.Submit("sweep", 1);
  cluster.KillHead();
  cluster.FreezeNode(0, true);
  cluster.StartHead();
  cluster.RunFor(8s);
  EXPECT_EQ(cluster.Available(), (Amounts{{"CPU", 1}}));
  cluster.FreezeNode(0, false);
  ExpectCleanEnd(cluster, "sweep", 1);
  EXPECT_EQ(cluster.started().size(), 1);
}

TEST(HeadFaults, AStopSurvivesARestart) {
  SimCluster cluster({});
  cluster.program = RunsFor(1h);
  cluster.Submit("sweep", 10);
  cluster.to_worker = [](const auto&) { return Fate::kDrop; };
  cluster.Stop("sweep");
  cluster.KillHead();
  cluster.to_worker = nullptr;
  cluster.StartHead();
  cluster.RunFor(1s);
  EXPECT_EQ(cluster.Status("sweep").state(), v1::ExperimentStatus::STOPPED);
  EXPECT_EQ(cluster.Processes(), 0);
}

TEST(HeadFaults, AStalledHeadTakesNoNodeForDead) {
  SimCluster cluster({.nodes = 2});
  cluster.program = RunsFor(2min);
  cluster.Submit("sweep", 4);
  cluster.FreezeHead(true);
  cluster.RunFor(1min);
  cluster.FreezeHead(false);
  EXPECT_EQ(cluster.Total().at("CPU"), 4);
  ExpectCleanEnd(cluster, "sweep", 4);
  EXPECT_EQ(cluster.started().size(), 4);
}

TEST(HeadFaults, TimeThatTheHeadWaitsForACpuIsNoNodesSilence) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.FreezeNode(0, true);
  for (int second = 0; second < 30; ++second) {
    cluster.AnswerHead(0s, [](head::Core& core) { core.cluster().OnStarved(900ms); });
    cluster.RunFor(1s);
  }
  EXPECT_EQ(cluster.Total().at("CPU"), 2);

  cluster.RunFor(9s);
  EXPECT_EQ(cluster.Total().at("CPU"), 1);
}

TEST(HeadFaults, AnAttemptWhoseReportAPowerCutTookRunsAgain) {
  SimCluster cluster({});
  cluster.program = [](const Started&) { return Script{"y=1\n", "done\n", 10s}; };
  cluster.Submit("sweep", 1);
  cluster.SyncDisk();
  cluster.RunFor(1s);
  cluster.CutHeadsPower();
  cluster.StartHead();
  ExpectCleanEnd(cluster, "sweep", 1);
  EXPECT_EQ(cluster.started().size(), 2);
}

TEST(MessageFaults, LostReleasesAreSentAgain) {
  SimCluster cluster({});
  int dropped = 0;
  cluster.to_head = [&](const internal::WorkerMessage& message) {
    return !message.reports().empty() && ++dropped <= 20 ? Fate::kDrop : Fate::kDeliver;
  };
  cluster.Submit("sweep", 4);
  ExpectCleanEnd(cluster, "sweep", 4);
  EXPECT_GT(dropped, 20);
  EXPECT_EQ(cluster.started().size(), 4);
}

TEST(MessageFaults, EveryMessageIsSafeToReceiveTwice) {
  SimCluster cluster({});
  cluster.to_head = [](const auto&) { return Fate::kRepeat; };
  cluster.to_worker = [](const auto&) { return Fate::kRepeat; };
  cluster.Submit("sweep", 6);
  ExpectCleanEnd(cluster, "sweep", 6);
  EXPECT_EQ(cluster.started().size(), 6);
}

TEST(MessageFaults, AStopMayOvertakeItsStart) {
  for (const Fate fate : {Fate::kDrop, Fate::kDeliverAfterNext}) {
    SimCluster cluster({});
    cluster.to_worker = [=](const internal::HeadMessage& message) {
      return message.starts().empty() ? Fate::kDeliver : fate;
    };
    cluster.Submit("sweep", 2);
    cluster.Stop("sweep");
    EXPECT_EQ(cluster.Status("sweep").state(), v1::ExperimentStatus::STOPPED);
    EXPECT_EQ(cluster.Available(), cluster.Total());
    EXPECT_THAT(cluster.started(), ::testing::IsEmpty());
  }
}

}  // namespace
}  // namespace covey::sim
