// An experiment's folder, which holds all of it:
//
//   experiment.db                  the description, the trials and every report
//   snapshot.tar                   the code, if there is any (usually compressed with zstd)
//   logs/, files/, checkpoints/    what attempts left: see head/tune/folder_layout.h
//   a function's trials' folders   see head/store/trial_files.h
//   lock                           held by the head that runs it
//
// This is what its writer and its readers share. All of it blocks.

#pragma once

#include "covey/internal/store.pb.h"
#include "head/store/sqlite.h"
#include "head/tune/experiment_state.h"

namespace covey::head {

// About how much one read gives. It is well below the 4 MiB that gRPC's clients take by default.
inline constexpr size_t kPageBytes = 1 << 20;

inline constexpr const char* kDatabaseName = "experiment.db";
inline constexpr const char* kLockName = "lock";

fs::path DatabasePath(const fs::path& folder);
fs::path SnapshotPath(const fs::path& folder);

// For files on their way in. What a killed head leaves there, the next writer removes.
fs::path UploadsPath(const fs::path& folder);

bool IsExperimentFolder(const fs::path& folder);

// Whether it is one, or has what shows that it was one before it lost its database.
bool WasExperimentFolder(const fs::path& folder);

// Whether a stored path leads to something below its folder, as all do unless they are damaged.
bool LeadsDown(const fs::path& path);

// Whether an error of the disk may pass by itself, as a lack of room may.
bool MayPass(const absl::Status& status);

// As Database::Inspect, for a folder that no head is running. A lost database is DATA_LOSS.
absl::StatusOr<std::string> InspectExperiment(const fs::path& folder);

absl::StatusOr<Database> OpenExperiment(const fs::path& folder, Database::Mode mode);

absl::StatusOr<internal::ExperimentRecord> ReadRecord(Database& database, const fs::path& folder);
absl::StatusOr<ExperimentState> ReadState(Database& database, const fs::path& folder,
                                          ExperimentState::Purpose purpose);

// Parses a row of `trials`, which must be that of trial `id`.
absl::Status ParseTrial(const Database& database, const Row& row, int64_t id,
                        internal::TrialRecord& trial);

// DATA_LOSS if the last trials or the progress may have gone missing, which no row would show. It
// reads every page of those.
absl::Status CheckNoneMissing(Database& database);

// Empty until the experiment has ended and all of its files are written.
absl::StatusOr<v1::ExperimentStatus> ReadFinalStatus(Database& database);

}  // namespace covey::head
