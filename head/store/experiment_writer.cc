#include "head/store/experiment_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/archive.h"
#include "head/spec/experiment_check.h"
#include "head/store/journal.h"
#include "head/tune/folder_layout.h"

namespace covey::head {
namespace {

// Removes a folder of ours, and its parent if that leaves it empty.
void RemoveScratch(const fs::path& path) {
  std::error_code ignored;
  if (fs::remove_all(path, ignored) > 0) rmdir(path.parent_path().c_str());
}

// Never in place of a file of the user's.
absl::Status WriteSnapshot(const fs::path& path, absl::string_view snapshot,
                           std::vector<fs::path>& made) {
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  made.push_back(path);
  COVEY_RETURN_IF_ERROR(WithContext(WriteAll(file.get(), snapshot), path.native()));
  return SyncPath(path);
}

// Into the table `reports`. Many rows in one statement take half the time.
absl::Status WriteMetrics(Database& database, const JournalEntry& entry) {
  constexpr size_t kColumns = 5;
  constexpr size_t kManyRows = 64;
  static constexpr const char* kOne = "REPLACE INTO reports VALUES (?, ?, ?, ?, ?)";
  static const std::string kMany = [] {
    std::string sql = kOne;
    for (size_t row = 1; row < kManyRows; ++row) sql += ", (?, ?, ?, ?, ?)";
    return sql;
  }();
  std::vector<Database::Value> values;
  auto line = static_cast<int64_t>(entry.first_line());
  for (const v1::Report& report : entry.reports()) {
    for (const v1::Metric& metric : report.metrics()) {
      values.insert(values.end(), {entry.trial(), int64_t{entry.attempt()}, line,
                                   absl::string_view(metric.name()), metric.value()});
      if (values.size() < kManyRows * kColumns) continue;
      COVEY_RETURN_IF_ERROR(database.Run(kMany.c_str(), values));
      values.clear();
    }
    ++line;
  }
  for (size_t first = 0; first < values.size(); first += kColumns) {
    COVEY_RETURN_IF_ERROR(database.Run(kOne, absl::MakeConstSpan(values).subspan(first, kColumns)));
  }
  return absl::OkStatus();
}

}  // namespace

ExperimentWriter::ExperimentWriter(const fs::path& folder, Fd lock, Database database,
                                   bool runs_function)
    : folder_(folder),
      lock_path_(folder / kLockName),
      wal_path_(Database::WalPath(DatabasePath(folder))),
      lock_(std::move(lock)),
      database_(std::move(database)),
      pruner_(std::make_unique<Pruner>(folder, wal_path_)),
      trial_files_(runs_function ? std::make_unique<TrialFiles>(folder) : nullptr) {}

absl::StatusOr<ExperimentWriter> ExperimentWriter::Create(const fs::path& folder,
                                                          const internal::ExperimentRecord& record,
                                                          absl::string_view snapshot) {
  const fs::path path = DatabasePath(folder);
  std::vector<fs::path> made = {path, Database::WalPath(path), path.native() + "-shm"};
  for (const char* name : {kLockName, "logs"}) {
    if (access((folder / name).c_str(), F_OK) != 0) made.push_back(folder / name);
  }
  absl::Cleanup undo = [&] {
    std::error_code ignored;
    for (const fs::path& ours : made) fs::remove(ours, ignored);
  };
  COVEY_ASSIGN_OR_RETURN(Fd lock, LockFile(folder / kLockName));
  COVEY_RETURN_IF_ERROR(MakeFolders(folder / "logs"));
  if (!snapshot.empty()) COVEY_RETURN_IF_ERROR(WriteSnapshot(SnapshotPath(folder), snapshot, made));
  COVEY_ASSIGN_OR_RETURN(Database database, OpenExperiment(folder, Database::Mode::kFill));
  COVEY_RETURN_IF_ERROR(database.Run("INSERT INTO experiment VALUES (?)", {&record}));
  COVEY_RETURN_IF_ERROR(database.EndFilling());
  COVEY_RETURN_IF_ERROR(SyncPath(folder));
  // If its parent is closed to us, then it was not we who made it.
  if (absl::Status status = SyncPath(folder.parent_path()); !absl::IsPermissionDenied(status)) {
    COVEY_RETURN_IF_ERROR(status);
  }
  std::move(undo).Cancel();
  return ExperimentWriter(folder, std::move(lock), std::move(database),
                          record.experiment().has_function());
}

absl::StatusOr<ExperimentWriter> ExperimentWriter::Open(const fs::path& folder) {
  COVEY_ASSIGN_OR_RETURN(const std::string warning, InspectExperiment(folder));
  absl::StatusOr<Fd> lock = LockFile(folder / kLockName);
  if (absl::IsFailedPrecondition(lock.status())) {
    return absl::FailedPreconditionError(
        absl::StrCat("another head is running ", folder.native(),
                     "; watch it with `covey watch`, or stop it first with `covey stop`"));
  }
  COVEY_RETURN_IF_ERROR(lock.status());
  COVEY_ASSIGN_OR_RETURN(Database database, OpenExperiment(folder, Database::Mode::kWrite));
  COVEY_ASSIGN_OR_RETURN(const internal::ExperimentRecord record, ReadRecord(database, folder));
  COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus end, ReadFinalStatus(database));
  if (HasEnded(end.state())) COVEY_RETURN_IF_ERROR(CheckNoneMissing(database));
  if (!warning.empty()) {
    spdlog::warn("{}; going on from those before", warning);
    COVEY_RETURN_IF_ERROR(database.EmptyLog());
  }
  COVEY_RETURN_IF_ERROR(MakeFolders(folder / "logs"));
  RemoveScratch(UploadsPath(folder));

  ExperimentWriter writer(folder, *std::move(lock), std::move(database),
                          record.experiment().has_function());
  COVEY_ASSIGN_OR_RETURN(writer.journal_end_, JournalEnd(writer.database_));
  writer.finished_ = HasEnded(end.state());
  if (writer.finished_ || !writer.trial_files_) return writer;
  // Nothing tells how far the last head had come with them.
  COVEY_ASSIGN_OR_RETURN(const int64_t last, writer.database_.Number("SELECT max(id) FROM trials"));
  writer.trial_files_->RewriteUpTo(last);
  return writer;
}

absl::StatusOr<ExperimentState> ExperimentWriter::Load(ExperimentState::Purpose purpose) {
  COVEY_ASSIGN_OR_RETURN(ExperimentState state, ReadState(database_, folder_, purpose));
  // The core trusts what it runs, and this came from a disk.
  for (const Problem& problem : CheckExperiment(state.spec())) {
    if (problem.notice) continue;
    return absl::DataLossError(absl::StrCat(folder_.native(), " cannot be run: ", problem.message));
  }
  return state;
}

absl::Status ExperimentWriter::CheckSnapshot(const internal::ExperimentRecord& record) const {
  if (record.snapshot_id().empty()) return absl::OkStatus();
  const fs::path path = SnapshotPath(folder_);
  // A plain archive is larger than its files by their headers.
  const absl::StatusOr<std::string> archive = ReadFile(path, 2 * kSnapshotLimits.bytes);
  absl::Status status = archive.ok() ? CheckArchive(*archive, kSnapshotLimits) : archive.status();
  if (status.ok() || MayPass(status)) return status;
  return absl::DataLossError(absl::StrCat(path.native(), " is damaged: ", status.message()));
}

void ExperimentWriter::ClearIncoming() const { RemoveScratch(folder_ / kIncomingPath); }

absl::Status ExperimentWriter::Apply(const internal::ExperimentWrite& write) {
  // By now the path could even be that of another run.
  struct stat held{};
  struct stat there{};
  if (fstat(lock_.get(), &held) != 0 || stat(lock_path_.c_str(), &there) != 0 ||
      held.st_ino != there.st_ino || held.st_dev != there.st_dev) {
    return absl::NotFoundError("its folder was moved or deleted");
  }
  for (const internal::ExperimentWrite::Log& log : write.logs()) {
    // If someone has deleted the logs, no wait will bring them back.
    if (absl::Status status = WriteLog(log); !status.ok() && !absl::IsNotFound(status))
      return status;
  }
  for (const auto& placement : write.placements()) pruner_->Spare(placement.to());
  COVEY_RETURN_IF_ERROR(PlaceCheckpoints(folder_, write));
  COVEY_RETURN_IF_ERROR(database_.Transaction([&] { return WriteRows(write); }));

  journal_end_ += write.journal_size();
  if (write.has_progress()) finished_ = false;
  if (write.has_final_status()) final_status_ = write.final_status();
  pruner_->OnCommit(write);
  if (trial_files_) trial_files_->OnCommit(write);
  return absl::OkStatus();
}

absl::Status ExperimentWriter::Finish() {
  if (finished_) return absl::OkStatus();
  absl::Status status = trial_files_ ? trial_files_->Finish() : absl::OkStatus();
  pruner_->Finish();
  ClearIncoming();
  RemoveScratch(UploadsPath(folder_));
  if (!final_status_) {
    COVEY_ASSIGN_OR_RETURN(const ExperimentState state,
                           ReadState(database_, folder_, ExperimentState::Purpose::kToDescribe));
    final_status_ = state.Describe();
  }
  if (status.ok())
    status = database_.Run("UPDATE progress SET final_status = ?", {&*final_status_});
  status.Update(SyncPath(wal_path_));
  return status;
}

absl::Status ExperimentWriter::WriteLog(const internal::ExperimentWrite::Log& log) const {
  const fs::path path = folder_ / LogPath(log.trial(), log.attempt());
  // A log may be there already if a power cut took the record of its attempt.
  const int truncate = log.offset() == 0 ? O_TRUNC : 0;
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | truncate));
  if (log.offset() > 0) lseek(file.get(), static_cast<off_t>(log.offset()), SEEK_SET);
  return WithContext(WriteAll(file.get(), log.data()), path.native());
}

absl::Status ExperimentWriter::WriteRows(const internal::ExperimentWrite& write) {
  LastEntries last_entries;
  COVEY_RETURN_IF_ERROR(WriteJournal(write, last_entries));
  for (const internal::TrialRecord& trial : write.trials()) {
    const int64_t id = trial.trial().id();
    const auto last = last_entries.extract(id);
    COVEY_RETURN_IF_ERROR(
        database_.Run("INSERT INTO trials VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET "
                      "record = ?2, last_entry = max(last_entry, ?3)",
                      {id, &trial, last ? last.mapped() : 0}));
  }
  for (const auto& [id, last] : last_entries) {
    COVEY_RETURN_IF_ERROR(
        database_.Run("UPDATE trials SET last_entry = ? WHERE id = ?", {last, id}));
  }
  if (write.has_record()) {
    COVEY_RETURN_IF_ERROR(database_.Run("UPDATE experiment SET record = ?", {&write.record()}));
  }
  if (!write.has_progress()) return absl::OkStatus();
  return database_.Run("REPLACE INTO progress VALUES (1, ?, NULL)", {&write.progress()});
}

absl::Status ExperimentWriter::WriteJournal(const internal::ExperimentWrite& write,
                                            LastEntries& last_entries) {
  int64_t id = journal_end_;
  for (const JournalEntry& entry : write.journal()) {
    ++id;
    int64_t previous = 0;
    if (!entry.reports().empty()) {
      previous = std::exchange(last_entries[entry.trial()], id);
      if (previous == 0) {
        COVEY_ASSIGN_OR_RETURN(previous, LastEntry(database_, entry.trial()));
      }
    }
    COVEY_RETURN_IF_ERROR(AppendEntry(database_, id, previous, entry));
    if (!trial_files_) COVEY_RETURN_IF_ERROR(WriteMetrics(database_, entry));
  }
  return absl::OkStatus();
}

}  // namespace covey::head
