#pragma once

#include <sys/types.h>

#include <memory>

#include "common/status.h"
#include "worker/process/folders.h"
#include "worker/process/remote_trees.h"

namespace covey::worker {

// The worker's handle on its launcher: a small process that starts every program and outlives the
// worker just long enough to kill them all and remove the worker's folder. The worker is in turn
// the subreaper that cleans up after a dead launcher.
class Launcher {
 public:
  // Call while the process has one thread. Raises its limit on descriptors.
  static absl::StatusOr<std::unique_ptr<Launcher>> Fork(const WorkFolder& folder);

  Launcher(pid_t pid, uint64_t mark_offset, Fd socket)
      : pid_(pid), mark_offset_(mark_offset), trees_(std::move(socket)) {}

  pid_t pid() const { return pid_; }
  uint64_t MarkFor(uint64_t tree) const { return tree + mark_offset_; }

  // If this hangs up, the launcher acts as if the worker had died.
  RemoteTrees& trees() { return trees_; }

  // Blocks until the launcher and all that it started are gone. Call once, after either has hung
  // up.
  void Reap();

 private:
  pid_t pid_;
  uint64_t mark_offset_;
  RemoteTrees trees_;
};

}  // namespace covey::worker
