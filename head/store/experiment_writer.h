#pragma once

#include <memory>

#include <absl/container/flat_hash_map.h>

#include "head/store/checkpoints.h"
#include "head/store/experiment_folder.h"
#include "head/store/trial_files.h"

namespace covey::head {

// The one writer of a folder. It holds the folder's lock, which the kernel frees if the head dies.
// It blocks, and is used by one thread at a time.
class ExperimentWriter {
 public:
  // Puts an experiment in a folder that has none, and syncs it. If that fails, the folder is left
  // with what else it had.
  static absl::StatusOr<ExperimentWriter> Create(const fs::path& folder,
                                                 const internal::ExperimentRecord& record,
                                                 absl::string_view snapshot);

  // FAILED_PRECONDITION if another head has it or its format is newer, and DATA_LOSS if it is
  // damaged. If only its latest changes are lost, it logs that and goes on from those before.
  static absl::StatusOr<ExperimentWriter> Open(const fs::path& folder);

  absl::StatusOr<ExperimentState> Load(ExperimentState::Purpose purpose);

  // DATA_LOSS unless the snapshot is whole, if there is to be one. It reads all of it.
  absl::Status CheckSnapshot(const internal::ExperimentRecord& record) const;

  // Deletes the checkpoints that have arrived and were never recorded. No trial may be running.
  void ClearIncoming() const;

  // Logs and placements first, then the rest in one commit. After an error it is safe to try again.
  // Removals and trials' files follow on other threads.
  absl::Status Apply(const internal::ExperimentWrite& write);

  // Call it last, once the experiment has ended. Completes its files and syncs, which may take
  // long. Only then do readers see the end. If it fails or is left out, the next writer can call
  // it.
  absl::Status Finish();

  // As JournalEnd.
  int64_t journal_end() const { return journal_end_; }

  // Syncing this file makes all that has been committed survive a power cut. Any thread may do so,
  // while the writer goes on.
  const std::string& wal_path() const { return wal_path_; }

 private:
  // By trial, for one commit.
  using LastEntries = absl::flat_hash_map<int64_t, int64_t>;

  ExperimentWriter(const fs::path& folder, Fd lock, Database database, bool runs_function);

  absl::Status WriteLog(const internal::ExperimentWrite::Log& log) const;
  absl::Status WriteRows(const internal::ExperimentWrite& write);
  absl::Status WriteJournal(const internal::ExperimentWrite& write, LastEntries& last_entries);

  fs::path folder_;
  std::string lock_path_;
  std::string wal_path_;
  Fd lock_;
  Database database_;
  int64_t journal_end_ = 0;

  // It is stored as ended, with all of its files.
  bool finished_ = false;
  std::optional<v1::ExperimentStatus> final_status_;

  std::unique_ptr<Pruner> pruner_;

  // Only for a function.
  std::unique_ptr<TrialFiles> trial_files_;
};

}  // namespace covey::head
