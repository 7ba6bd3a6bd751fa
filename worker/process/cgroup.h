#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "common/file.h"

namespace covey::worker {

// The largest values stand for no limit.
struct CgroupLimits {
  double cpus = std::numeric_limits<double>::max();
  int64_t memory_bytes = std::numeric_limits<int64_t>::max();
};

// The folders of this process's cgroups for CPU and memory, of either version, and of their
// ancestors. `root` is where /proc and the cgroup file systems are found: "/", except in tests.
std::vector<fs::path> FindCgroups(const fs::path& root);

// The tightest limits on those.
CgroupLimits ReadCgroupLimits(const fs::path& root);

}  // namespace covey::worker
