// What the kernel says of the use of memory. It may be slow, so keep it off a loop.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/file.h"
#include "common/memory_use.h"

namespace covey::worker {

// Follows this process's host and cgroups. A reading is a few small files, however much runs.
class MemoryGauge {
 public:
  // `root` is as for FindCgroups.
  explicit MemoryGauge(const fs::path& root);

  // For the limit that leaves least room. Nothing if none can be read.
  std::optional<MemoryUse> Read() const;

 private:
  const fs::path meminfo_;

  // Those that had a limit below the host's memory at the start.
  std::vector<fs::path> cgroups_;
};

// The memory of the processes below a launcher. A page that several share is split among them.
// Mapped files and the object store do not count.
struct TreeMemory {
  // Each process counts for the nearest leader at or above it, or else for the mark of the
  // launcher's child that it descends from.
  absl::flat_hash_map<pid_t, int64_t> by_leader;
  absl::flat_hash_map<uint64_t, int64_t> by_mark;

  int64_t total_bytes = 0;
};

// It walks their page tables, in about 10 ms for each GiB.
TreeMemory MeasureTrees(pid_t launcher, const absl::flat_hash_set<pid_t>& leaders);

// No less than their `total_bytes`, and far quicker to find.
int64_t MostBytesBelow(pid_t launcher);

// This process's own, without what it shares.
int64_t OwnBytes();

}  // namespace covey::worker
