// What the stories about training share.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/sim/model.h"

namespace covey::sim {

// The step at which each trial stands, in order of id.
std::vector<int64_t> Steps(const SimCluster& cluster, const std::string& name);

// Runs "sweep" to its end, and checks that it leaves nothing behind.
void ExpectSuccess(SimCluster& cluster);

void RestartHead(SimCluster& cluster, Duration away = 0s);

}  // namespace covey::sim
