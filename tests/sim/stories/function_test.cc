// Trials that run functions: their reports, their processes and their children.

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "tests/sim/stories/training.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

TEST(Functions, OnlyAReportAtARungWaitsForTheHead) {
  SimCluster cluster({});
  int64_t reported = 0;
  cluster.SubmitFunction("sweep", 1, "scheduler { asha { grace_period: 5 } }",
                         [&](SimProcess& trial, std::vector<Datum>) -> Routine {
                           for (; reported < 8; ++reported) {
                             co_await trial.Sleep(1s);
                             SimProcess::Step<bool> report = trial.Report(1, "");
                             co_await report;
                           }
                           co_return Datum();
                         });
  cluster.KillHead();
  cluster.RunFor(1min);
  EXPECT_EQ(reported, 4);
  cluster.StartHead();
  ExpectSuccess(cluster);
  EXPECT_THAT(cluster.Reports("sweep", 1), SizeIs(8));
}

TEST(Functions, ALostDirectiveIsSentAgainEvenByTheNextHead) {
  for (const bool restarts : {false, true}) {
    SimCluster cluster({.cpus = 1});
    int dropped = 0;
    cluster.to_worker = [&](const internal::HeadMessage& message) {
      const bool drops = !message.directives().empty() && ++dropped % 4 != 0;
      return drops ? SimCluster::Fate::kDrop : SimCluster::Fate::kDeliver;
    };
    cluster.SubmitFunction("sweep", 3, "scheduler { asha {} objective { minimize: 'y' } }",
                           TrainingFunction(5, /*saves=*/false));
    for (int i = 0; restarts && i < 30; ++i) {
      cluster.RunFor(450ms);
      RestartHead(cluster);
    }
    ExpectSuccess(cluster);
    EXPECT_THAT(Steps(cluster, "sweep"), ElementsAre(5, 1, 1));
    for (const v1::Trial& trial : cluster.Trials("sweep")) EXPECT_EQ(trial.attempts(), 1);
    EXPECT_GE(dropped, 4 * 4);
  }
}

TEST(Functions, AReusedProcessRunsOneTrialAfterAnother) {
  SimCluster cluster({.cpus = 1});
  cluster.SubmitFunction("sweep", 5, "function { reuses_processes: true }",
                         [](SimProcess& trial, std::vector<Datum>) -> Routine {
                           SimProcess::Step<bool> report = trial.Report(++trial.state.number, "");
                           co_await report;
                           co_return Datum();
                         });
  ExpectSuccess(cluster);
  EXPECT_EQ(Results(cluster, "sweep"), OneTo(5));
}

TEST(Functions, AnExperimentStopsWithItsDriverAndAnotherResumesIt) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.SubmitFunction("sweep", 3, "", TrainingFunction(10));
  cluster.RunFor(5s);
  cluster.KillDrivers(0);
  cluster.RunToEnd("sweep");
  EXPECT_EQ(cluster.Status("sweep").state(), v1::ExperimentStatus::STOPPED);
  EXPECT_EQ(cluster.Status("sweep").counts().pending(), 2);
  EXPECT_EQ(cluster.Available(), cluster.Total());

  cluster.ResumeFunction("sweep", TrainingFunction(10));
  ExpectSuccess(cluster);
  CheckOwnWeights(cluster, "sweep");
  for (int id = 1; id <= 3; ++id) EXPECT_THAT(cluster.Reports("sweep", id), SizeIs(10));
}

Routine CountsCalls(SimProcess& actor, std::vector<Datum> /*inputs*/) {
  const Datum count = {++actor.state.number};
  co_return count;
}

// At each of 10 steps it reports how often it has called an actor of 1 CPU. Its process keeps the
// handle, so only the end of the trial can end the actor.
Routine Delegates(SimProcess& trial, std::vector<Datum> /*inputs*/) {
  const CallOptions one_cpu;
  const Ref actor = co_await trial.Actor(one_cpu);
  trial.state.refs.push_back(actor);
  for (int step = 0; step < 10; ++step) {
    co_await trial.Sleep(1s);
    const Ref call = trial.Call(actor, CountsCalls);
    const Datum count = co_await trial.Get(call);
    EXPECT_FALSE(count.failure) << count.failure->message();
    SimProcess::Step<bool> report = trial.Report(count.number, "");
    if (!co_await report) break;
  }
  co_return Datum();
}

constexpr const char* kOneChild = R"(children { bundles { resources { key: "CPU" value: 1 } } })";

TEST(Functions, ChildrenEndWithTheirTrialEvenIfItsProcessIsKept) {
  SimCluster cluster({.cpus = 4});
  cluster.SubmitFunction("sweep", 3, "parallel: 1 function { reuses_processes: true }", Delegates);
  for (int id = 1; id <= 3; ++id) {
    cluster.RunFor(5s);
    EXPECT_EQ(cluster.Available().at("CPU"), 2);
    cluster.RunFor(5s);
  }
  ExpectSuccess(cluster);
}

TEST(Functions, ChildrenEndWhenTheirTrialCrashes) {
  SimCluster cluster({.nodes = 2, .cpus = 1});
  cluster.SubmitFunction("sweep", 1, "", [](SimProcess& trial, std::vector<Datum>) -> Routine {
    const CallOptions one_cpu;
    const Ref actor = co_await trial.Actor(one_cpu);
    co_await trial.Sleep(2s);
    co_await trial.Crash();
    co_return Datum();
  });
  cluster.RunFor(1s);
  EXPECT_EQ(cluster.Available().at("CPU"), 0);
  cluster.RunToEnd("sweep");
  EXPECT_EQ(cluster.Trials("sweep")[0].error().kind(), v1::TrialError::CRASHED);
  EXPECT_EQ(cluster.Available(), cluster.Total());
}

TEST(Functions, AReservationKeepsOtherTrialsOutOfTheChildrensShare) {
  SimCluster cluster({.nodes = 3, .cpus = 1});
  cluster.SubmitFunction("sweep", 3, kOneChild, Delegates);
  for (int id = 1; id <= 3; ++id) {
    cluster.RunFor(5s);
    EXPECT_EQ(cluster.Status("sweep").counts().running(), 1);
    EXPECT_EQ(cluster.Available().at("CPU"), 1);
    cluster.RunFor(5s);
  }
  ExpectSuccess(cluster);
}

TEST(Functions, ARestartedHeadAdoptsATrialWithItsChildren) {
  for (const char* children : {"parallel: 1", kOneChild}) {
    SimCluster cluster({.nodes = 2, .cpus = 1});
    cluster.SubmitFunction("sweep", 2, children, Delegates);
    cluster.RunFor(3s);
    RestartHead(cluster, 2s);
    cluster.RunFor(1s);
    EXPECT_EQ(cluster.Available().at("CPU"), 0);
    // The first ends while the head is away.
    RestartHead(cluster, 20s);
    ExpectSuccess(cluster);
    for (const v1::Trial& trial : cluster.Trials("sweep")) {
      EXPECT_EQ(trial.attempts(), 1);
      EXPECT_EQ(trial.metrics().at("y"), 10);
    }
  }
}

}  // namespace
}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
