#include "head/store/experiment_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <absl/strings/str_cat.h>

#include "head/spec/experiment_check.h"
#include "head/tune/folder_layout.h"

namespace covey::head {
namespace {

// The blobs are the messages of proto/covey/internal/store.proto.
constexpr const char* kExperimentFormats[] = {R"sql(
  CREATE TABLE experiment (record BLOB NOT NULL);
  CREATE TABLE progress (id INTEGER PRIMARY KEY CHECK (id = 1), record BLOB NOT NULL, final_status BLOB);
  CREATE TABLE trials (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
  CREATE TABLE reports (
    trial INTEGER, attempt INTEGER, step INTEGER, name TEXT, value REAL,
    PRIMARY KEY (trial, attempt, step, name)) WITHOUT ROWID
)sql"};

fs::path DatabasePath(const fs::path& folder) { return folder / "experiment.db"; }
fs::path LockPath(const fs::path& folder) { return folder / "lock"; }

absl::StatusOr<internal::ExperimentRecord> ReadRecord(Database& database, const fs::path& folder) {
  internal::ExperimentRecord record;
  COVEY_RETURN_IF_ERROR(database.Query("SELECT record FROM experiment", {},
                                       [&](const Row& row) { return row.Parse(0, record); }));
  if (!record.has_experiment()) {
    return absl::DataLossError(absl::StrCat(folder.native(), " was never submitted in full"));
  }
  return record;
}

absl::StatusOr<ExperimentState> ReadState(Database& database, const fs::path& folder) {
  COVEY_ASSIGN_OR_RETURN(internal::ExperimentRecord record, ReadRecord(database, folder));
  ExperimentState state(std::move(record));
  const auto load_progress = [&](const Row& row) { return row.Parse(0, state.progress); };
  const auto load_trial = [&](const Row& row) {
    internal::TrialRecord trial;
    COVEY_RETURN_IF_ERROR(row.Parse(0, trial));
    if (trial.trial().id() != state.last_trial + 1) {
      return absl::DataLossError(
          absl::StrCat(folder.native(), " is damaged: it lacks trial ", state.last_trial + 1));
    }
    state.Load(std::move(trial));
    return absl::OkStatus();
  };
  const auto load = [&] {
    COVEY_RETURN_IF_ERROR(database.Query("SELECT record FROM progress", {}, load_progress));
    return database.Query("SELECT record FROM trials ORDER BY id", {}, load_trial);
  };
  COVEY_RETURN_IF_ERROR(database.Transaction(load));
  return state;
}

}  // namespace

bool IsExperimentFolder(const fs::path& folder) {
  return access(DatabasePath(folder).c_str(), F_OK) == 0;
}

fs::path SnapshotPath(const fs::path& folder) { return folder / "snapshot.tar"; }

fs::path UploadsPath(const fs::path& folder) { return folder / "files" / ".uploads"; }

fs::path JournalPath(const fs::path& folder) { return Database::WalPath(DatabasePath(folder)); }

absl::StatusOr<ExperimentWriter> ExperimentWriter::Create(const fs::path& folder,
                                                          const internal::ExperimentRecord& record,
                                                          absl::string_view snapshot) {
  COVEY_ASSIGN_OR_RETURN(Fd lock, LockFile(LockPath(folder)));
  COVEY_RETURN_IF_ERROR(MakeFolders(folder / "logs"));
  if (!snapshot.empty()) {
    COVEY_RETURN_IF_ERROR(WriteFile(SnapshotPath(folder), snapshot));
    COVEY_RETURN_IF_ERROR(SyncPath(SnapshotPath(folder)));
  }
  COVEY_ASSIGN_OR_RETURN(
      Database database,
      Database::Open(DatabasePath(folder), Database::Mode::kCreate, kExperimentFormats));
  COVEY_RETURN_IF_ERROR(database.Run("INSERT INTO experiment VALUES (?)", {&record}));
  COVEY_RETURN_IF_ERROR(SyncPath(JournalPath(folder)));
  COVEY_RETURN_IF_ERROR(SyncPath(folder));
  COVEY_RETURN_IF_ERROR(SyncPath(folder.parent_path()));
  return ExperimentWriter(folder, std::move(lock), std::move(database));
}

absl::StatusOr<ExperimentWriter> ExperimentWriter::Open(const fs::path& folder) {
  absl::StatusOr<Fd> lock = LockFile(LockPath(folder));
  if (absl::IsFailedPrecondition(lock.status())) {
    return absl::FailedPreconditionError(
        absl::StrCat("another head is running ", folder.native(),
                     "; watch it with `covey watch`, or stop it first with `covey stop`"));
  }
  COVEY_RETURN_IF_ERROR(lock.status());
  COVEY_ASSIGN_OR_RETURN(
      Database database,
      Database::Open(DatabasePath(folder), Database::Mode::kWrite, kExperimentFormats));
  COVEY_RETURN_IF_ERROR(MakeFolders(folder / "logs"));
  std::error_code ignored;
  fs::remove_all(UploadsPath(folder), ignored);
  return ExperimentWriter(folder, *std::move(lock), std::move(database));
}

absl::StatusOr<ExperimentState> ExperimentWriter::Load() {
  COVEY_ASSIGN_OR_RETURN(ExperimentState state, ReadState(database_, folder_));
  // The core trusts what it runs, and this came from a disk.
  for (const Problem& problem : CheckExperiment(state.spec())) {
    if (problem.notice) continue;
    return absl::DataLossError(absl::StrCat(folder_.native(), " cannot be run: ", problem.message));
  }
  return state;
}

absl::Status ExperimentWriter::Apply(const internal::ExperimentWrite& write) {
  // By now the path could even be that of another run.
  struct stat held{};
  struct stat there{};
  if (fstat(lock_.get(), &held) != 0 || stat(LockPath(folder_).c_str(), &there) != 0 ||
      held.st_ino != there.st_ino || held.st_dev != there.st_dev) {
    return absl::NotFoundError("its folder was moved or deleted");
  }
  for (const internal::ExperimentWrite::Log& log : write.logs()) {
    // If someone has deleted the logs, no wait will bring them back.
    if (absl::Status status = WriteLog(log); !status.ok() && !absl::IsNotFound(status))
      return status;
  }
  return database_.Transaction([&] {
    for (const internal::ExperimentWrite::Reports& reports : write.reports()) {
      COVEY_RETURN_IF_ERROR(WriteReports(reports));
    }
    for (const internal::TrialRecord& trial : write.trials()) {
      COVEY_RETURN_IF_ERROR(
          database_.Run("REPLACE INTO trials VALUES (?, ?)", {trial.trial().id(), &trial}));
    }
    if (!write.has_progress()) return absl::OkStatus();
    return database_.Run("REPLACE INTO progress VALUES (1, ?, ?)",
                         {&write.progress(), &write.final_status()});
  });
}

absl::Status ExperimentWriter::WriteLog(const internal::ExperimentWrite::Log& log) const {
  const fs::path path = folder_ / LogPath(log.trial(), log.attempt());
  // A log may be there already if a power cut took the record of its attempt.
  const int truncate = log.offset() == 0 ? O_TRUNC : 0;
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | truncate));
  if (log.offset() > 0) lseek(file.get(), static_cast<off_t>(log.offset()), SEEK_SET);
  return WithContext(WriteAll(file.get(), log.data()), path.native());
}

absl::Status ExperimentWriter::WriteReports(const internal::ExperimentWrite::Reports& reports) {
  auto step = static_cast<int64_t>(reports.first_step());
  for (const internal::MetricReport& report : reports.reports()) {
    for (const internal::Metric& metric : report.metrics()) {
      COVEY_RETURN_IF_ERROR(database_.Run("REPLACE INTO reports VALUES (?, ?, ?, ?, ?)",
                                          {reports.trial(), int64_t{reports.attempt()}, step,
                                           absl::string_view(metric.name()), metric.value()}));
    }
    ++step;
  }
  return absl::OkStatus();
}

absl::StatusOr<ExperimentReader> ExperimentReader::Open(const fs::path& folder) {
  COVEY_ASSIGN_OR_RETURN(
      Database database,
      Database::Open(DatabasePath(folder), Database::Mode::kRead, kExperimentFormats));
  return ExperimentReader(folder, std::move(database));
}

absl::StatusOr<internal::ExperimentRecord> ExperimentReader::Record() {
  return ReadRecord(database_, folder_);
}

absl::StatusOr<v1::ExperimentStatus> ExperimentReader::Status() {
  // Asked first: a head stores the end before it lets go of the lock.
  const bool running = IsRunning();
  v1::ExperimentStatus status;
  COVEY_RETURN_IF_ERROR(database_.Query("SELECT final_status FROM progress", {},
                                        [&](const Row& row) { return row.Parse(0, status); }));
  if (HasEnded(status.state())) return status;

  COVEY_ASSIGN_OR_RETURN(ExperimentState state, ReadState(database_, folder_));
  if (running || HasEnded(state.progress.state())) return state.Describe();
  const bool standing = state.progress.on_standing_head();
  state.Reopen();
  status = state.Describe();
  status.set_state(v1::ExperimentStatus::STOPPED);
  status.set_head_is_down(standing);
  status.set_state_reason(standing ? "its head is down. Its trials may still be running, and it "
                                     "goes on when `covey head` is started again"
                                   : "its head ended before it did");
  return status;
}

absl::StatusOr<std::vector<v1::Trial>> ExperimentReader::Trials(int64_t first, int64_t most) {
  const bool running = IsRunning();
  std::vector<v1::Trial> trials;
  internal::TrialRecord record;
  const auto add = [&](const Row& row) {
    COVEY_RETURN_IF_ERROR(row.Parse(0, record));
    v1::Trial& trial = trials.emplace_back(std::move(*record.mutable_trial()));
    if (!running && trial.state() == v1::Trial::RUNNING) MakePending(trial);
    Locate(folder_, trial);
    return absl::OkStatus();
  };
  COVEY_RETURN_IF_ERROR(database_.Query(
      "SELECT record FROM trials WHERE id >= ? ORDER BY id LIMIT ?", {first, most}, add));
  return trials;
}

bool ExperimentReader::IsRunning() const { return IsLocked(LockPath(folder_)); }

}  // namespace covey::head
