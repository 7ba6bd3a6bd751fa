#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/file.h"
#include "covey/internal/launcher.pb.h"
#include "worker/process/spawner.h"

namespace covey::worker {

// The trees that the launcher runs. The launcher is a subreaper with no other children.
//
// While a tree's first process lives, it adopts the tree's orphans. Once it has ended they come to
// the launcher, as do theirs in turn, so a tree is gone when the launcher has no child of it.
class ProcessTrees {
 public:
  explicit ProcessTrees(rlimit descriptor_limit);

  void Start(uint64_t lease, const internal::StartTree& start, const Fd& output);

  // Both do nothing for an unknown lease. The orphans of a terminated tree are spared until Kill.
  void Terminate(uint64_t lease);
  void Kill(uint64_t lease);

  // Reaps children, kills orphans and returns the trees that are gone. Call it on SIGCHLD, and
  // after any of the above.
  std::vector<internal::LauncherReport> Collect();

 private:
  enum class Stop { kNone, kTerminated, kKilled };

  struct Tree {
    Child first;
    Stop stop = Stop::kNone;
    internal::Exit exit;
  };

  void Reap();
  void Sweep();
  std::optional<uint64_t> OwnerOf(pid_t orphan) const;
  void Report(uint64_t lease, internal::Exit exit);

  Spawner spawner_;
  Fd children_;
  absl::flat_hash_map<uint64_t, Tree> trees_;

  // Each tree is in one of these: by its first process, or among those where that has been reaped.
  absl::flat_hash_map<pid_t, uint64_t> running_;
  absl::flat_hash_set<uint64_t> ending_;

  std::vector<internal::LauncherReport> reports_;
};

}  // namespace covey::worker
