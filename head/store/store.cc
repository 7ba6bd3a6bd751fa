#include "head/store/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "head/store/seal.h"

namespace covey::head {
namespace {

// `nodes` has the live nodes only. AUTOINCREMENT remembers the highest number all the same.
// `runtime` has the fields of RuntimeRow.
constexpr const char* kHeadFormats[] = {
    R"sql(
  CREATE TABLE nodes (number INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB NOT NULL);
  CREATE TABLE active (folder TEXT PRIMARY KEY) WITHOUT ROWID;
  CREATE TABLE submissions (key TEXT PRIMARY KEY, folder TEXT NOT NULL) WITHOUT ROWID
)sql",
    R"sql(
  CREATE TABLE runtime (key BLOB PRIMARY KEY, record BLOB NOT NULL)
)sql",
    // Rows may be of applications, which an older head would drop.
    ""};

absl::Status WithWayOut(const absl::Status& status) {
  if (!absl::IsDataLoss(status)) return status;
  return absl::DataLossError(absl::StrCat(
      status.message(),
      ". Restore it from a backup, or move it and head.db-wal away and start again. That ends all "
      "actors and applications; experiments are kept, and `covey resume` goes on with one that was "
      "running"));
}

}  // namespace

absl::StatusOr<Store> Store::Open(const std::optional<fs::path>& state_dir) {
  std::optional<fs::path> path;
  absl::StatusOr<Fd> lock = Fd();
  absl::StatusOr<std::string> warning = "";
  if (state_dir) {
    path = *state_dir / "head.db";
    warning = Database::Inspect(*path, kHeadFormats);
    COVEY_RETURN_IF_ERROR(WithWayOut(warning.status()));
    lock = LockFile(*state_dir / "head.lock");
    if (absl::IsFailedPrecondition(lock.status())) {
      return absl::FailedPreconditionError(absl::StrCat(
          "another head is using ", state_dir->native(), "; give this one its own --state-dir"));
    }
    COVEY_RETURN_IF_ERROR(lock.status());
    // The folder may be one that others can read. SQLite's side files take this one's mode, but
    // those of an earlier release stay as they were.
    COVEY_RETURN_IF_ERROR(OpenFile(*path, O_RDONLY | O_CREAT, 0600).status());
    for (const char* suffix : {"", "-wal", "-shm"}) chmod((path->native() + suffix).c_str(), 0600);
  }
  absl::StatusOr<Database> database =
      Database::Open(path.value_or(":memory:"), Database::Mode::kCreate, kHeadFormats);
  COVEY_RETURN_IF_ERROR(WithWayOut(database.status()));
  if (!warning->empty()) {
    spdlog::warn("{}; going on from those before", *warning);
    COVEY_RETURN_IF_ERROR(database->EmptyLog());
  }
  return Store(std::move(path), *std::move(lock), *std::move(database));
}

absl::Status Store::Load(ClusterOptions& options) {
  const auto add_node = [&](const Row& row) { return row.Parse(0, options.nodes.emplace_back()); };
  const auto add_row = [&](const Row& row) {
    const std::optional<absl::string_view> record = Unseal(row.Bytes(1), row.Bytes(0));
    if (!record) return database_.Damaged("a record is not as it was written");
    internal::RuntimeRow& loaded = options.rows.emplace_back();
    loaded.set_key(std::string(row.Bytes(0)));
    loaded.set_record(std::string(*record));
    return absl::OkStatus();
  };
  return WithWayOut(database_.Transaction([&]() -> absl::Status {
    COVEY_ASSIGN_OR_RETURN(options.last_node_number,
                           database_.Number("SELECT seq FROM sqlite_sequence"));
    COVEY_RETURN_IF_ERROR(database_.Query("SELECT record FROM nodes", {}, add_node));
    return database_.Query("SELECT key, record FROM runtime ORDER BY key", {}, add_row);
  }));
}

absl::StatusOr<std::vector<std::string>> Store::ActiveFolders() {
  std::vector<std::string> folders;
  const auto add = [&](const Row& row) {
    folders.emplace_back(row.Bytes(0));
    return absl::OkStatus();
  };
  COVEY_RETURN_IF_ERROR(WithWayOut(database_.Query("SELECT folder FROM active", {}, add)));
  return folders;
}

absl::StatusOr<std::string> Store::FindSubmission(const std::string& key) {
  std::string folder;
  COVEY_RETURN_IF_ERROR(database_.Query("SELECT folder FROM submissions WHERE key = ?",
                                        {absl::string_view(key)}, [&](const Row& row) {
                                          folder = std::string(row.Bytes(0));
                                          return absl::OkStatus();
                                        }));
  return folder;
}

absl::Status Store::Activate(const std::string& folder, ExperimentWriter writer,
                             const std::string& idempotency_key) {
  if (writers_.contains(folder)) {
    return absl::UnavailableError(absl::StrCat("an earlier run in ", folder, " is still ending"));
  }
  const auto record = [&] {
    COVEY_RETURN_IF_ERROR(
        database_.Run("REPLACE INTO active VALUES (?)", {absl::string_view(folder)}));
    if (idempotency_key.empty()) return absl::OkStatus();
    COVEY_RETURN_IF_ERROR(ForgetDeletedSubmissions(folder));
    return database_.Run("REPLACE INTO submissions VALUES (?, ?)",
                         {absl::string_view(idempotency_key), absl::string_view(folder)});
  };
  COVEY_RETURN_IF_ERROR(Commit(record));
  writers_.emplace(folder, std::move(writer));
  return absl::OkStatus();
}

// Nobody tells the head when a folder is deleted. Each submission looks at the next few, which
// clears keys faster than they come.
absl::Status Store::ForgetDeletedSubmissions(const std::string& new_folder) {
  constexpr int64_t kLooks = 8;
  std::vector<std::pair<std::string, std::string>> next;
  COVEY_RETURN_IF_ERROR(
      database_.Query("SELECT key, folder FROM submissions WHERE key > ? ORDER BY key LIMIT ?",
                      {absl::string_view(last_key_checked_), kLooks}, [&](const Row& row) {
                        next.emplace_back(row.Bytes(0), row.Bytes(1));
                        return absl::OkStatus();
                      }));
  last_key_checked_ = std::ssize(next) == kLooks ? next.back().first : "";
  for (const auto& [key, folder] : next) {
    if (std::error_code error; fs::exists(folder, error) || error) continue;
    COVEY_RETURN_IF_ERROR(
        database_.Run("DELETE FROM submissions WHERE key = ?", {absl::string_view(key)}));
  }
  return database_.Run("DELETE FROM submissions WHERE folder = ?", {absl::string_view(new_folder)});
}

absl::Status Store::Deactivate(const std::string& folder) {
  return CommitLazily([&] {
    return database_.Run("DELETE FROM active WHERE folder = ?", {absl::string_view(folder)});
  });
}

absl::Status Store::Apply(const internal::StoreBatch& batch) {
  // Nodes first: a stored attempt whose node is not recorded counts as lost.
  COVEY_RETURN_IF_ERROR(WriteOwn(batch));
  for (; applied_ < batch.experiments_size(); ++applied_) {
    const internal::ExperimentWrite& write = batch.experiments(applied_);
    const auto writer = writers_.find(write.folder());
    if (writer == writers_.end()) continue;
    absl::Status status = writer->second.Apply(write);
    if (MayPass(status)) return status;
    if (!status.ok()) {
      COVEY_RETURN_IF_ERROR(Deactivate(write.folder()));
      broken_[write.folder()] = status;
      writers_.erase(writer);
    } else if (write.has_final_status()) {
      unsynced_.erase(writer->second.wal_path());
      ended_.insert(writers_.extract(writer));
    } else {
      unsynced_.insert(writer->second.wal_path());
    }
  }
  applied_ = 0;
  return absl::OkStatus();
}

absl::Status Store::CommitLazily(absl::FunctionRef<absl::Status()> body) {
  if (path_) unsynced_.insert(Database::WalPath(*path_));
  return database_.Transaction(body);
}

absl::Status Store::Commit(absl::FunctionRef<absl::Status()> body) {
  COVEY_RETURN_IF_ERROR(database_.Transaction(body));
  return path_ ? SyncPath(Database::WalPath(*path_)) : absl::OkStatus();
}

absl::Status Store::WriteOwn(const internal::StoreBatch& batch) {
  const auto write = [&] {
    for (const auto& node : batch.nodes()) COVEY_RETURN_IF_ERROR(WriteNode(node));
    for (const internal::RuntimeRow& row : batch.rows()) COVEY_RETURN_IF_ERROR(WriteRow(row));
    return absl::OkStatus();
  };
  if (!batch.nodes().empty() || batch.sync_rows()) return Commit(write);
  return batch.rows().empty() ? absl::OkStatus() : CommitLazily(write);
}

absl::Status Store::WriteNode(const internal::StoreBatch::NodeWrite& write) {
  const int64_t number = write.node().number();
  return write.lost() ? database_.Run("DELETE FROM nodes WHERE number = ?", {number})
                      : database_.Run("REPLACE INTO nodes VALUES (?, ?)", {number, &write.node()});
}

absl::Status Store::WriteRow(const internal::RuntimeRow& row) {
  const Database::Blob key = {row.key()};
  return row.record().empty() ? database_.Run("DELETE FROM runtime WHERE key = ?", {key})
                              : database_.Run("REPLACE INTO runtime VALUES (?, ?)",
                                              {key, Database::Blob{Seal(row.record(), row.key())}});
}

}  // namespace covey::head
