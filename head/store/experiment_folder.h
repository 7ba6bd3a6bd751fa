// An experiment's folder, which holds all of it:
//
//   experiment.db     the description, the trials and every report
//   snapshot.tar      the code, if there is any (usually compressed with zstd)
//   logs/, files/     what attempts printed and wrote: see head/tune/folder_layout.h
//   lock              held by the head that runs it
//
// All of this blocks.

#pragma once

#include <vector>

#include "covey/internal/store.pb.h"
#include "head/store/sqlite.h"
#include "head/tune/experiment_state.h"

namespace covey::head {

bool IsExperimentFolder(const fs::path& folder);
fs::path SnapshotPath(const fs::path& folder);

// For files on their way in. What a killed head leaves there, the next writer removes.
fs::path UploadsPath(const fs::path& folder);

// Syncing this file makes all that has been committed to the folder's database survive a power cut.
// Any thread may do so, while the writer goes on.
fs::path JournalPath(const fs::path& folder);

// The one writer of a folder. It holds the folder's lock, which the kernel frees if the head dies.
class ExperimentWriter {
 public:
  // Fills an empty folder, and syncs it.
  static absl::StatusOr<ExperimentWriter> Create(const fs::path& folder,
                                                 const internal::ExperimentRecord& record,
                                                 absl::string_view snapshot);

  // FAILED_PRECONDITION if another head has it.
  static absl::StatusOr<ExperimentWriter> Open(const fs::path& folder);

  absl::StatusOr<ExperimentState> Load();

  // Logs first, then the rest in one commit. After an error it is safe to try again.
  absl::Status Apply(const internal::ExperimentWrite& write);

 private:
  ExperimentWriter(fs::path folder, Fd lock, Database database)
      : folder_(std::move(folder)), lock_(std::move(lock)), database_(std::move(database)) {}

  absl::Status WriteLog(const internal::ExperimentWrite::Log& log) const;
  absl::Status WriteReports(const internal::ExperimentWrite::Reports& reports);

  fs::path folder_;
  Fd lock_;
  Database database_;
};

// Reads a folder, whether or not a head is writing it. A trial that was running when its head died
// is shown as pending, and its experiment as stopped.
class ExperimentReader {
 public:
  static absl::StatusOr<ExperimentReader> Open(const fs::path& folder);

  absl::StatusOr<internal::ExperimentRecord> Record();

  // As ExperimentState::Describe. Quick for an experiment that has ended; else it reads every
  // trial.
  absl::StatusOr<v1::ExperimentStatus> Status();

  // At most `most` trials, by id, from `first` on.
  absl::StatusOr<std::vector<v1::Trial>> Trials(int64_t first, int64_t most);

  // Whether some head is running it now.
  bool IsRunning() const;

  const fs::path& folder() const { return folder_; }

 private:
  ExperimentReader(fs::path folder, Database database)
      : folder_(std::move(folder)), database_(std::move(database)) {}

  fs::path folder_;
  Database database_;
};

}  // namespace covey::head
