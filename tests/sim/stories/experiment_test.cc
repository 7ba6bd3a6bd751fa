// Experiments on a cluster where nothing breaks but the trials.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/sim/sim_cluster.h"

namespace covey::sim {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Status = v1::ExperimentStatus;

TEST(Experiment, AGridRunsEachPointOnceAtAnyParallelism) {
  for (const int parallel : {1, 3, 7, 100}) {
    SimCluster cluster({.nodes = 2, .cpus = 64});
    cluster.Submit("grid", 60, "parallel: " + std::to_string(parallel));
    EXPECT_EQ(cluster.Processes(), std::min(parallel, 60));
    cluster.RunToEnd("grid");
    EXPECT_EQ(Results(cluster, "grid"), OneTo(60));
    EXPECT_EQ(cluster.started().size(), 60);
    EXPECT_EQ(cluster.Status("grid").best().metrics().at("y"), 60);
    EXPECT_EQ(cluster.Available(), cluster.Total());
  }
}

TEST(Experiment, OnlyTheLatestAttemptCounts) {
  SimCluster cluster({});
  cluster.program = [](const Started& trial) {
    return trial.attempt == 1 ? Script{.last_output = "y=99 stale=1\n", .status = 1}
                              : Script{.last_output = "y=1\n"};
  };
  cluster.Submit("retry", 1, "retries: 1");
  cluster.RunToEnd("retry");
  const v1::Trial trial = cluster.Trials("retry").at(0);
  EXPECT_EQ(Results(cluster, "retry"), OneTo(1));
  EXPECT_EQ(trial.attempts(), 2);
  EXPECT_EQ(trial.metrics().size(), 1);
  EXPECT_EQ(cluster.Log("retry", 1, 1), "y=99 stale=1\n");
}

TEST(Experiment, AMissingMetricFailsAtOnceAndListsTheNamesSeen) {
  SimCluster cluster({});
  cluster.program = [](const Started&) { return Script{.last_output = "acc=1 loss=2"}; };
  cluster.Submit("typo", 1, R"(retries: 3 objective { maximize: "accuracy" })");
  cluster.RunToEnd("typo");
  EXPECT_EQ(cluster.Trials("typo").at(0).error().message(),
            R"(ended without reporting "accuracy": it reported acc and loss; did you mean "acc"?)");
  EXPECT_EQ(cluster.started().size(), 1);
  EXPECT_EQ(cluster.Status("typo").state(), Status::FAILED);
  EXPECT_EQ(cluster.Status("typo").state_reason(), "no trial succeeded");
}

TEST(Experiment, AMetricInTheWrongFormIsPointedOut) {
  SimCluster cluster({});
  cluster.program = [](const Started& trial) {
    return Script{.last_output = "y=tensor(" + trial.x + ")"};
  };
  cluster.Submit("torch", 2);
  cluster.RunToEnd("torch");
  ASSERT_EQ(cluster.Status("torch").failures_size(), 1);
  EXPECT_THAT(cluster.Trials("torch")[0].error().message(), HasSubstr("but not as y=NUMBER"));
}

TEST(Experiment, ValuesThatCannotBeRankedAreFlaggedAndTheSearchGoesOn) {
  SimCluster cluster({});
  cluster.program = [](const Started& trial) {
    return Script{.last_output = std::vector{"y=nan", "y=inf", "y=", "y=4"}[trial.trial - 1]};
  };
  cluster.Submit("wild", 4);
  cluster.RunToEnd("wild");
  EXPECT_EQ(cluster.Status("wild").state(), Status::SUCCEEDED);
  EXPECT_EQ(cluster.Status("wild").best().id(), 4);
  EXPECT_EQ(cluster.Status("wild").counts().failed(), 3);
  EXPECT_EQ(cluster.Trials("wild")[1].error().message(), "reported y=inf, which cannot be ranked");
}

TEST(Experiment, TheLastReportCountsUnlessARulePicksAnother) {
  SimCluster cluster({});
  cluster.program = [](const Started&) {
    return Script{.last_output = "y=2 a=2 b=2\ny=9 a=9 b=9\ny=5 a=5 b=5\n"};
  };
  cluster.Submit("picks", 1, R"(metrics { names: "a" picks { key: "y" value: MAX } })");
  cluster.RunToEnd("picks");
  const v1::Trial trial = cluster.Trials("picks")[0];
  EXPECT_EQ(Amounts(trial.metrics().begin(), trial.metrics().end()), (Amounts{{"a", 5}, {"y", 9}}));
}

TEST(Experiment, ATrialThatIgnoresSigtermIsKilledAfterItsGrace) {
  SimCluster cluster({.cpus = 1});
  cluster.program = [](const Started&) { return Script{.runs_for = 1h, .ignores_sigterm = true}; };
  cluster.Submit("slow", 2, "timeout { seconds: 2 } grace { seconds: 3 }");
  cluster.RunFor(4900ms);
  EXPECT_EQ(cluster.started().size(), 1);
  cluster.RunFor(200ms);
  EXPECT_EQ(cluster.Trials("slow")[0].error().message(), "timed out after 2 s");
  EXPECT_EQ(cluster.started().size(), 2);
}

TEST(Experiment, ALeaseLastsUntilTheWholeTreeIsGone) {
  SimCluster cluster({.cpus = 1});
  cluster.program = [](const Started&) { return Script{.runs_for = 1h, .takes_to_die = 30s}; };
  cluster.Submit("first", 1);
  cluster.Submit("second", 1);
  cluster.Stop("first", true);
  cluster.RunFor(29s);
  EXPECT_EQ(cluster.Available().at("CPU"), 0);
  EXPECT_EQ(cluster.Status("first").state(), Status::STOPPING);
  EXPECT_EQ(cluster.started().size(), 1);
  cluster.RunFor(2s);
  EXPECT_EQ(cluster.started().back().experiment, "second");
}

TEST(Experiment, TheGoalStopsRunningTrialsUnlessTheyAreToFinish) {
  for (const bool finish : {false, true}) {
    SimCluster cluster({});
    cluster.program = [](const Started& trial) {
      return Script{.last_output = "y=" + trial.x, .runs_for = trial.x == "1" ? 1min : 1s};
    };
    cluster.Submit("goal", 9,
                   finish ? "objective { goal: 3 finish_running: true }" : "objective { goal: 3 }");
    cluster.RunToEnd("goal");
    EXPECT_EQ(cluster.Status("goal").state(), Status::SUCCEEDED);
    EXPECT_EQ(cluster.Status("goal").state_reason(), "trial 3 reached the goal of 3");
    ASSERT_EQ(cluster.Trials("goal").size(), 3);
    EXPECT_EQ(cluster.Trials("goal")[0].state(),
              finish ? v1::Trial::SUCCEEDED : v1::Trial::STOPPED);
  }
}

TEST(Experiment, EqualFailuresAreGroupedAndOthersGoOn) {
  SimCluster cluster({});
  cluster.program = [](const Started& trial) {
    if (trial.trial <= 3) return Script{.last_output = "bad depth " + trial.x + "\n", .status = 1};
    if (trial.trial == 4) return Script{.last_output = "out of memory\n", .status = 1};
    return Script{.last_output = "y=" + trial.x};
  };
  cluster.Submit("some", 5);
  cluster.RunToEnd("some");
  const Status status = cluster.Status("some");
  EXPECT_EQ(status.state(), Status::SUCCEEDED);
  ASSERT_EQ(status.failures_size(), 2);
  EXPECT_THAT(status.failures(0).ids(), ElementsAre(1, 2, 3));
  EXPECT_EQ(status.failures(1).first().error().last_output(), "out of memory");
  EXPECT_EQ(status.failures(1).first().error().log(), "logs/4.log");
}

TEST(Experiment, StopsAtItsFailureLimitAndCanBeResumed) {
  SimCluster cluster({.cpus = 1});
  const SimWorker::Program working = cluster.program;
  cluster.program = [](const Started&) { return Script{.status = 3}; };
  cluster.Submit("broken", 6, "failure_limit: 2");
  cluster.RunToEnd("broken");
  EXPECT_EQ(cluster.Status("broken").state(), Status::FAILED);
  EXPECT_EQ(cluster.started().size(), 2);

  cluster.program = working;
  cluster.Resume("broken");
  cluster.RunToEnd("broken");
  EXPECT_THAT(Results(cluster, "broken"), ElementsAre(3, 4, 5, 6));
  EXPECT_EQ(cluster.Status("broken").state(), Status::SUCCEEDED);
}

TEST(Experiment, AStoppedSearchResumesWithTheSamePoints) {
  const auto points = [](bool interrupted) {
    SimCluster cluster({});
    cluster.Submit("random", 1'000'000, R"(search: "random" trials: 30 seed: 7)");
    if (interrupted) {
      cluster.RunFor(5500ms);
      cluster.Stop("random");
      EXPECT_EQ(cluster.Status("random").state(), Status::STOPPED);
      EXPECT_EQ(cluster.Status("random").counts().pending(), 2);
      EXPECT_EQ(cluster.Available(), cluster.Total());
      cluster.Resume("random");
    }
    cluster.RunToEnd("random");
    return Results(cluster, "random");
  };
  EXPECT_EQ(points(false).size(), 30);
  EXPECT_EQ(points(true), points(false));
}

TEST(Experiment, AnInterruptedAttemptHasNoResultEvenIfItReported) {
  SimCluster cluster({});
  cluster.program = [](const Started&) { return Script{.first_output = "y=1\n", .runs_for = 1h}; };
  cluster.Submit("early", 1);
  cluster.RunFor(1s);
  EXPECT_EQ(cluster.Status("early").running(0).metrics().at("y"), 1);
  cluster.Stop("early");
  EXPECT_EQ(cluster.Trials("early")[0].state(), v1::Trial::PENDING);
  EXPECT_FALSE(cluster.Status("early").has_best());
}

TEST(Experiment, OutputPastTheLogLimitIsCutAndItsMetricsKept) {
  SimCluster cluster({});
  const std::string flood(200'000, '\n');
  cluster.program = [&](const Started&) { return Script{flood + "y=1\n", flood}; };
  cluster.Submit("loud", 1, "log_limit: 2000");
  cluster.RunToEnd("loud");
  EXPECT_EQ(Results(cluster, "loud"), OneTo(1));
  EXPECT_LE(cluster.Log("loud", 1, 1).size(), 2000);
  EXPECT_THAT(cluster.Log("loud", 1, 1), HasSubstr("bytes are left out here"));
}

}  // namespace
}  // namespace covey::sim
