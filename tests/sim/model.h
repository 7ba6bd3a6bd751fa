// A model for trials to train, as a command and as a function. Each step takes a second and adds
// the parameter x to its weight, which it reports as y.

#pragma once

#include <cstdint>
#include <string>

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

// Every stored report is its step times x, as for a model that was never mixed up with another.
void CheckOwnWeights(const SimCluster& cluster, const std::string& name);

// Each trial's latest checkpoint holds what was reported with it.
void CheckTrueCheckpoints(const SimCluster& cluster, const std::string& name);

}  // namespace covey::sim
