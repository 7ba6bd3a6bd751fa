#pragma once

#include <cstdint>
#include <limits>

#include "common/file.h"

namespace covey::worker {

// The largest values stand for no limit.
struct CgroupLimits {
  double cpus = std::numeric_limits<double>::max();
  int64_t memory_bytes = std::numeric_limits<int64_t>::max();
};

// The tightest limits on this process's cgroups, of either version, and on their ancestors. `root`
// is where /proc and the cgroup file systems are found: "/", except in tests.
CgroupLimits ReadCgroupLimits(const fs::path& root);

}  // namespace covey::worker
