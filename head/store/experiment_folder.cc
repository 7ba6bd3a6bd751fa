#include "head/store/experiment_folder.h"

#include <unistd.h>

#include <algorithm>

#include <absl/strings/str_cat.h>

namespace covey::head {
namespace {

// The blobs are the messages of proto/covey/internal/store.proto. For `journal` and `last_entry`,
// see head/store/journal.h. `reports` is for users, and has those of commands only.
constexpr const char* kExperimentFormats[] = {R"sql(
  CREATE TABLE experiment (record BLOB NOT NULL);
  CREATE TABLE progress (id INTEGER PRIMARY KEY CHECK (id = 1), record BLOB NOT NULL, final_status BLOB);
  CREATE TABLE trials (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
  CREATE TABLE reports (
    trial INTEGER, attempt INTEGER, step INTEGER, name TEXT, value REAL,
    PRIMARY KEY (trial, attempt, step, name)) WITHOUT ROWID
)sql",
                                              R"sql(
  ALTER TABLE trials ADD COLUMN last_entry INTEGER NOT NULL DEFAULT 0;
  CREATE TABLE journal (
    id INTEGER PRIMARY KEY, previous INTEGER NOT NULL, size INTEGER NOT NULL, entry BLOB NOT NULL)
)sql"};

}  // namespace

fs::path DatabasePath(const fs::path& folder) { return folder / kDatabaseName; }

fs::path SnapshotPath(const fs::path& folder) { return folder / "snapshot.tar"; }

fs::path UploadsPath(const fs::path& folder) { return folder / "files" / ".uploads"; }

bool IsExperimentFolder(const fs::path& folder) {
  return access(DatabasePath(folder).c_str(), F_OK) == 0;
}

bool WasExperimentFolder(const fs::path& folder) {
  std::error_code error;
  return IsExperimentFolder(folder) || fs::exists(Database::WalPath(DatabasePath(folder)), error) ||
         (fs::exists(folder / kLockName, error) && !fs::is_empty(folder / "logs", error) && !error);
}

bool LeadsDown(const fs::path& path) {
  return !path.empty() && path.is_relative() &&
         std::ranges::none_of(path, [](const fs::path& name) {
           return name.empty() || name.native() == "." || name.native() == "..";
         });
}

bool MayPass(const absl::Status& status) {
  return absl::IsResourceExhausted(status) || absl::IsUnavailable(status);
}

absl::StatusOr<std::string> InspectExperiment(const fs::path& folder) {
  if (!IsExperimentFolder(folder) && WasExperimentFolder(folder)) {
    return absl::DataLossError(
        absl::StrCat(folder.native(), " is damaged: it lacks ", kDatabaseName));
  }
  return Database::Inspect(DatabasePath(folder), kExperimentFormats);
}

absl::StatusOr<Database> OpenExperiment(const fs::path& folder, Database::Mode mode) {
  return Database::Open(DatabasePath(folder), mode, kExperimentFormats);
}

absl::StatusOr<internal::ExperimentRecord> ReadRecord(Database& database, const fs::path& folder) {
  internal::ExperimentRecord record;
  COVEY_RETURN_IF_ERROR(database.Query("SELECT record FROM experiment", {},
                                       [&](const Row& row) { return row.Parse(0, record); }));
  if (!record.has_experiment()) {
    return absl::DataLossError(absl::StrCat(folder.native(), " was never submitted in full"));
  }
  return record;
}

absl::Status ParseTrial(const Database& database, const Row& row, int64_t id,
                        internal::TrialRecord& trial) {
  COVEY_RETURN_IF_ERROR(row.Parse(0, trial));
  return trial.trial().id() == id ? absl::OkStatus()
                                  : database.Damaged(absl::StrCat("it lacks trial ", id));
}

absl::Status CheckNoneMissing(Database& database) {
  return database.Transaction([&]() -> absl::Status {
    for (const char* table : {"progress", "trials"}) COVEY_RETURN_IF_ERROR(database.Check(table));
    COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus end, ReadFinalStatus(database));
    COVEY_ASSIGN_OR_RETURN(const int64_t rows, database.Number("SELECT count(*) FROM trials"));
    // Damage to the table's definition can hide every row from a search by id.
    COVEY_ASSIGN_OR_RETURN(const int64_t hidden,
                           database.Number("SELECT count(*) FROM trials WHERE id IS NOT rowid"));
    if (hidden > 0) return database.Damaged("its trials have lost their ids");
    const v1::TrialCounts& counts = end.counts();
    const int64_t trials = counts.succeeded() + counts.stopped() + counts.failed() +
                           counts.paused() + counts.pending();
    if (rows >= trials) return absl::OkStatus();
    return database.Damaged(absl::StrCat("it has ", rows, " of its ", trials, " trials"));
  });
}

absl::StatusOr<ExperimentState> ReadState(Database& database, const fs::path& folder,
                                          ExperimentState::Purpose purpose) {
  std::optional<ExperimentState> state;
  const auto load_progress = [&](const Row& row) { return row.Parse(0, state->progress); };
  const auto load_trial = [&](const Row& row) {
    internal::TrialRecord trial;
    COVEY_RETURN_IF_ERROR(ParseTrial(database, row, state->last_trial + 1, trial));
    state->Load(std::move(trial));
    return absl::OkStatus();
  };
  const auto load = [&]() -> absl::Status {
    COVEY_ASSIGN_OR_RETURN(internal::ExperimentRecord record, ReadRecord(database, folder));
    state.emplace(std::move(record), purpose);
    COVEY_RETURN_IF_ERROR(database.Query("SELECT record FROM progress", {}, load_progress));
    return database.Query("SELECT record FROM trials ORDER BY id", {}, load_trial);
  };
  COVEY_RETURN_IF_ERROR(database.Transaction(load));
  return *std::move(state);
}

absl::StatusOr<v1::ExperimentStatus> ReadFinalStatus(Database& database) {
  v1::ExperimentStatus status;
  COVEY_RETURN_IF_ERROR(database.Query("SELECT final_status FROM progress", {},
                                       [&](const Row& row) { return row.Parse(0, status); }));
  return status;
}

}  // namespace covey::head
