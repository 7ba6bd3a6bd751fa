// A model for trials to train, as a command and as a function. Each step takes a second and adds
// the parameter x to its weight, which it reports as y. And what the stories about it share.

#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tests/sim/sim_cluster.h"

namespace covey::sim {

struct Model {
  // From what a checkpoint holds, which may be nothing.
  static Model Load(const std::string& checkpoint);
  std::string Save() const;

  int64_t step = 0;
  int64_t weight = 0;
};

// Each goes on from its checkpoint to `steps`, and with `saves` leaves one at every step.
SimWorker::Program TrainingCommand(int64_t steps, bool saves = true);
Body TrainingFunction(int64_t steps, bool saves = true);

int64_t XOf(const v1::Point& point);

// The step at which each trial stands, in order of id.
std::vector<int64_t> Steps(const SimCluster& cluster, const std::string& name);

// Every stored report is its step times x, as for a model that was never mixed up with another.
void ExpectOwnWeights(const SimCluster& cluster, const std::string& name);

// Each trial's latest checkpoint holds what was reported with it.
void ExpectTrueCheckpoints(const SimCluster& cluster, const std::string& name);

// Runs "sweep" to its end, and checks that it leaves nothing behind.
void ExpectSuccess(SimCluster& cluster);

void RestartHead(SimCluster& cluster, Duration away = 0s);

// One fault for "sweep", or the end of one. Node 0, which has the driver, is never lost.
void Upset(SimCluster& cluster, int& nodes, std::mt19937& random);

// Ends the faults, and runs "sweep" to its end, which may be a stop.
void Heal(SimCluster& cluster, int nodes);

}  // namespace covey::sim
