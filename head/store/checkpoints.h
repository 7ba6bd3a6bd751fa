// Puts checkpoints in their places, and deletes them. Each appears and goes whole.

#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "common/file.h"
#include "covey/internal/store.pb.h"

namespace covey::head {

// Makes all that is in `folder` survive a power cut. It blocks.
absl::Status SyncTree(const fs::path& folder);

// Carries out the write's placements, and syncs them. Copies share their files with the original
// where the file system has hard links. One whose source is gone is skipped. Safe to repeat. It
// blocks.
absl::Status PlaceCheckpoints(const fs::path& folder, const internal::ExperimentWrite& write);

// On a thread of its own, syncs each commit that records a checkpoint, and only then carries out
// its removals. Used by one thread at a time.
class Pruner {
 public:
  // Syncing `wal_path` makes the commits so far last.
  Pruner(fs::path folder, fs::path wal_path)
      : folder_(std::move(folder)), wal_path_(std::move(wal_path)) {}

  // Drops the removals that have not begun.
  ~Pruner();

  void OnCommit(const internal::ExperimentWrite& write);

  // Takes back any removal of a path that is about to be used again.
  void Spare(const std::string& path);

  // Waits until all are done. Call it last.
  void Finish();

 private:
  enum class Phase { kRunning, kFinishing, kQuitting };

  void Serve();
  void RemoveUpTo(uint64_t commit, std::unique_lock<std::mutex>& lock);
  void End(Phase phase);

  const fs::path folder_;
  const fs::path wal_path_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::kRunning;
  uint64_t commits_ = 0;

  // Each with the number of the commit that must be synced first.
  std::map<std::string, uint64_t> removals_;

  // Started by the first checkpoint.
  std::thread thread_;
};

}  // namespace covey::head
