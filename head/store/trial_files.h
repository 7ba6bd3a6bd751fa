// The files in the folder of a function's trial that tell of it:
//
//   params.json                 its latest configuration
//   result.json, progress.csv   a line for each report: see head/store/result_lines.h
//   error.txt                   why it failed
//
// They are a view of the database, and are not synced.

#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "common/file.h"
#include "covey/internal/store.pb.h"

namespace covey::head {

// Whether this is the name of one of those, or of a checkpoint.
bool IsOursInTrialFolder(absl::string_view name);

// Keeps them up to date for one experiment, on a thread of its own. A running trial's lag by about
// a second. The first time that it comes to a trial, it writes its files afresh. Used by one thread
// at a time.
class TrialFiles {
 public:
  explicit TrialFiles(fs::path folder) : folder_(std::move(folder)) {}

  // Leaves what is still to be written.
  ~TrialFiles();

  // Neither of these waits for a disk.
  void OnCommit(const internal::ExperimentWrite& write);
  void RewriteUpTo(int64_t last_trial);

  // Waits until all are complete, or says why some are not. Call it last.
  absl::Status Finish();

 private:
  enum class Phase { kRunning, kFinishing, kQuitting };

  void Wake();
  void End(Phase phase);
  void Serve();

  // Waits until it is time to write some trials. Empty if there will be no more.
  std::vector<int64_t> AwaitTurn();
  bool IsQuitting();

  const fs::path folder_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::kRunning;

  // The trials whose files are behind.
  std::set<int64_t> finished_;
  std::set<int64_t> unfinished_;

  // The thread's own, until it has ended.
  std::chrono::steady_clock::time_point unfinished_due_;
  absl::Status status_;

  std::thread thread_;
};

}  // namespace covey::head
