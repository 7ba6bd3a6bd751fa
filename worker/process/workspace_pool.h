#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/process/runner.h"
#include "worker/process/workspace.h"

namespace covey::worker {

// A worker's snapshots and its clean working directories. Used on one loop, which it never blocks.
class WorkspacePool {
 public:
  using Taken = absl::StatusOr<std::unique_ptr<Workspace>>;

  // Everything goes in `folder`, and is removed once it has not been used for `keep_for`.
  WorkspacePool(fs::path folder, Runner::Transfers& transfers, Duration keep_for);

  // Waits for the fetches and copies that are under way. No fiber may be inside Take.
  ~WorkspacePool();

  // A clean directory for the snapshot, at once if there is one. Otherwise it waits on `wake`, and
  // gives up with CANCELLED if it finds `stopped` set.
  Taken Take(const std::string& snapshot_id, Event& wake, const bool& stopped);

  // Every workspace that was taken must come back. One that is not clean is removed.
  void Return(const std::string& snapshot_id, std::unique_ptr<Workspace> workspace, bool clean);

 private:
  struct Waiter {
    Event* wake;
    std::optional<Taken> result;
  };

  struct Spare {
    std::unique_ptr<Workspace> workspace;
    Instant since;
  };

  // All that there is of one snapshot.
  struct Stock {
    std::string snapshot_id;
    std::shared_ptr<const Manifest> manifest;
    std::list<Waiter*> waiters;
    std::deque<Spare> spares;  // Oldest first.
    size_t taken = 0;
    size_t jobs = 0;  // One fetch, or copies.
    Instant last_used;
  };

  void Supply(Stock& stock);
  void Fetch(Stock& stock);
  void Copy(Stock& stock);
  void Offer(Stock& stock, std::unique_ptr<Workspace> workspace);
  static void Fail(Stock& stock, const absl::Status& why);
  void Touch(Stock& stock);
  void Expire();
  void Remove(std::string path);
  std::string NewPath(absl::string_view kind);

  const fs::path folder_;
  Runner::Transfers& transfers_;
  const Duration keep_for_;
  std::map<std::string, Stock> stocks_;
  uint64_t paths_made_ = 0;

  bool closing_ = false;
  Condition closed_;
  Instant next_expiry_ = kNever;
  Event expiry_changed_;

  ThreadPool disk_;
  FiberGroup fibers_;
};

}  // namespace covey::worker
