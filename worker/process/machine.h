#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace covey::worker {

// What this process may use of its host.
struct Machine {
  // Within the affinity mask and the cgroup's quota.
  double cpus = 0;

  // Within the cgroup's limit.
  int64_t memory_bytes = 0;

  // Names for CUDA_VISIBLE_DEVICES: those that it lists now, or if it is not set, NVML's.
  std::vector<std::string> gpus;
};

Machine FindMachine();

}  // namespace covey::worker
