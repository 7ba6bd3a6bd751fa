#include "tests/sim/stories/training.h"

#include <gtest/gtest.h>

namespace covey::sim {

std::vector<int64_t> Steps(const SimCluster& cluster, const std::string& name) {
  std::vector<int64_t> steps;
  for (const v1::Trial& trial : cluster.Trials(name)) steps.push_back(trial.step());
  return steps;
}

void RestartHead(SimCluster& cluster, Duration away) {
  cluster.KillHead();
  cluster.RunFor(away);
  cluster.StartHead();
}

void ExpectSuccess(SimCluster& cluster) {
  cluster.RunToEnd("sweep");
  const v1::ExperimentStatus status = cluster.Status("sweep");
  EXPECT_EQ(status.state(), v1::ExperimentStatus::SUCCEEDED) << status.DebugString();
  EXPECT_EQ(status.counts().paused() + status.counts().pending() + status.counts().running(), 0);
  CheckTrueCheckpoints(cluster, "sweep");
  cluster.RunFor(30s);
  EXPECT_EQ(cluster.Available(), cluster.Total());
  cluster.KillDrivers(0);
  cluster.RunFor(30s);
  EXPECT_EQ(cluster.Processes(), 0);
  EXPECT_EQ(cluster.Leftovers(), "");
}

}  // namespace covey::sim
