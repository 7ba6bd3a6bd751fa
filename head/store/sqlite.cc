#include "head/store/sqlite.h"

#include <sqlite3.h>
#include <unistd.h>

#include <limits>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "head/store/seal.h"
#include "head/store/wal_scan.h"

namespace covey::head {
namespace {

constexpr int kBusyTimeoutMs = 5000;

// When the log is this long, a commit moves it into the database.
constexpr int64_t kLogBytes = 4 << 20;

constexpr absl::string_view kDatabaseMagic = "SQLite format 3";

absl::Status DamagedFile(absl::string_view path, absl::string_view how) {
  return absl::DataLossError(absl::StrCat(path, " is damaged: ", how));
}

// Closing a descriptor of our own would drop the locks that this process has on the file.
sqlite3_file& MainFile(sqlite3* database) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  return *file;
}

struct Binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(absl::string_view text) const {
    return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Database::Blob blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(),
                               SQLITE_STATIC);
  }
  int operator()(const google::protobuf::MessageLite* message) const {
    const std::string bytes = Seal(message->SerializeAsString());
    return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
  }
};

}  // namespace

int64_t Row::Int(int column) const { return sqlite3_column_int64(statement_, column); }

double Row::Real(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL
             ? std::numeric_limits<double>::quiet_NaN()
             : sqlite3_column_double(statement_, column);
}

absl::string_view Row::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::Status Row::Parse(int column, google::protobuf::MessageLite& message) const {
  const std::optional<absl::string_view> bytes = Unseal(Bytes(column));
  if (bytes && message.ParseFromArray(bytes->data(), bytes->size())) return absl::OkStatus();
  return DamagedFile(sqlite3_db_filename(sqlite3_db_handle(statement_), "main"),
                     "a record is not as it was written");
}

void Database::Close::operator()(sqlite3* database) const { sqlite3_close_v2(database); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<std::string> Database::Inspect(const fs::path& path, Formats formats) {
  if (access(path.c_str(), F_OK) != 0) return "";
  Database database;
  COVEY_RETURN_IF_ERROR(database.Connect(path, Mode::kRead));
  sqlite3_file& file = MainFile(database.database_.get());
  // SQLite would take it for a new database, and delete the log.
  if (sqlite3_int64 size = -1; file.pMethods->xFileSize(&file, &size) == SQLITE_OK && size <= 1 &&
                               access(WalPath(path).c_str(), F_OK) == 0) {
    return database.Damaged("it is empty");
  }
  std::string header(kFormatOffset + sizeof(int32_t), '\0');
  const bool has_header =
      file.pMethods->xRead(&file, header.data(), header.size(), 0) == SQLITE_OK &&
      absl::StartsWith(header, kDatabaseMagic);
  COVEY_ASSIGN_OR_RETURN(const WalScan log, ScanWal(WalPath(path)));
  COVEY_RETURN_IF_ERROR(
      database.CheckFormat(log.format.value_or(has_header ? FormatIn(header) : 0), formats));
  if (!log.has_lost_commits) return "";
  return absl::StrCat(WalPath(path).native(), " is damaged, so the latest changes are lost");
}

absl::StatusOr<Database> Database::Open(const fs::path& path, Mode mode, Formats formats) {
  Database database;
  COVEY_RETURN_IF_ERROR(database.Connect(path, mode));
  COVEY_RETURN_IF_ERROR(database.Prepare(mode, formats));
  return database;
}

absl::Status Database::Connect(const fs::path& path, Mode mode) {
  const int flags = SQLITE_OPEN_NOMUTEX |
                    (mode == Mode::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE) |
                    (mode >= Mode::kCreate ? SQLITE_OPEN_CREATE : 0);
  sqlite3* handle = nullptr;
  const int opened = sqlite3_open_v2(path.c_str(), &handle, flags, nullptr);
  path_ = path;
  database_.reset(handle);
  return opened == SQLITE_OK ? absl::OkStatus() : Error();
}

absl::Status Database::CheckFormat(int64_t format, Formats formats) const {
  if (format <= std::ssize(formats)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "%s has format %d, from a later release of Covey; this one reads formats up to %d",
      path_.native(), format, formats.size()));
}

absl::Status Database::Prepare(Mode mode, Formats formats) {
  sqlite3_busy_timeout(database_.get(), kBusyTimeoutMs);
  // SQLite can read a database in a read-only folder only if its side files are there.
  int keep_side_files = 1;
  sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_PERSIST_WAL, &keep_side_files);
  // What is refused below stays as it is.
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);

  COVEY_ASSIGN_OR_RETURN(const int64_t version, Number("PRAGMA user_version"));
  const int64_t last = std::ssize(formats);
  COVEY_RETURN_IF_ERROR(CheckFormat(version, formats));
  if (version < 0 || (version == 0 && mode < Mode::kCreate)) {
    return Damaged("it is not a whole Covey database");
  }
  format_ = mode == Mode::kRead ? version : last;
  if (mode == Mode::kRead) return absl::OkStatus();
  if (version > 0) COVEY_RETURN_IF_ERROR(Check(""));
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  COVEY_RETURN_IF_ERROR(SetUpWriting(mode));
  if (version == last) return absl::OkStatus();
  return Transaction([&] {
    for (const char* script : formats.subspan(version)) COVEY_RETURN_IF_ERROR(Execute(script));
    return Execute(absl::StrCat("PRAGMA user_version = ", last));
  });
}

absl::Status Database::SetUpWriting(Mode mode) {
  // A commit logs the whole page of each row that it changes, so a new file gets small ones.
  // Debian's SQLite would also write zeros over each page that it frees.
  COVEY_RETURN_IF_ERROR(Execute(
      absl::StrCat("PRAGMA page_size = 1024; PRAGMA secure_delete = OFF; ",
                   mode == Mode::kFill ? "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY"
                                       : "PRAGMA synchronous = NORMAL",
                   "; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = ", 2 * kLogBytes)));
  COVEY_ASSIGN_OR_RETURN(const int64_t page_bytes, Number("PRAGMA page_size"));
  sqlite3_wal_autocheckpoint(database_.get(), static_cast<int>(kLogBytes / page_bytes));
  return absl::OkStatus();
}

absl::Status Database::EndFilling() {
  COVEY_RETURN_IF_ERROR(SyncPath(WalPath(path_)));
  sqlite3_file& file = MainFile(database_.get());
  if (file.pMethods->xSync(&file, SQLITE_SYNC_NORMAL) != SQLITE_OK) {
    return ErrnoError("cannot sync " + path_.native());
  }
  return Execute("PRAGMA synchronous = NORMAL");
}

absl::Status Database::EmptyLog() { return Run("PRAGMA wal_checkpoint(TRUNCATE)"); }

absl::Status Database::Check(absl::string_view table) {
  // In place of a table's name, a number is how many faults to look for in all of them.
  return Query("SELECT * FROM pragma_quick_check(?)",
               {table.empty() ? absl::string_view("1") : table}, [&](const Row& row) {
                 if (row.Bytes(0) == "ok") return absl::OkStatus();
                 const absl::string_view faults =
                     absl::StripPrefix(row.Bytes(0), "*** in database main ***\n");
                 return Damaged(faults.substr(0, faults.find('\n')));
               });
}

absl::Status Database::Damaged(absl::string_view how) const {
  return DamagedFile(path_.native(), how);
}

absl::Status Database::Execute(const std::string& script) {
  const int result = sqlite3_exec(database_.get(), script.c_str(), nullptr, nullptr, nullptr);
  return result == SQLITE_OK ? absl::OkStatus() : Error();
}

absl::Status Database::Run(const char* sql, absl::Span<const Value> values) {
  return Query(sql, values, [](const Row&) { return absl::OkStatus(); });
}

absl::Status Database::Query(const char* sql, absl::Span<const Value> values,
                             absl::FunctionRef<absl::Status(const Row&)> each_row) {
  sqlite3_stmt* statement = statements_[sql].get();
  if (!statement) {
    if (sqlite3_prepare_v3(database_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                           nullptr)) {
      return Error();
    }
    statements_[sql].reset(statement);
  }
  const absl::Cleanup reset = [&] { sqlite3_reset(statement); };
  int index = 0;
  for (const Value& value : values) {
    if (std::visit(Binder{statement, ++index}, value) != SQLITE_OK) return Error();
  }
  while (true) {
    const int result = sqlite3_step(statement);
    if (result != SQLITE_ROW) return result == SQLITE_DONE ? absl::OkStatus() : Error();
    absl::Status status = each_row(Row(statement));
    if (!status.ok()) return status == Enough() ? absl::OkStatus() : status;
  }
}

absl::StatusOr<int64_t> Database::Number(const char* sql, absl::Span<const Value> values) {
  int64_t number = 0;
  COVEY_RETURN_IF_ERROR(Query(sql, values, [&](const Row& row) {
    number = row.Int(0);
    return absl::OkStatus();
  }));
  return number;
}

absl::Status Database::Transaction(absl::FunctionRef<absl::Status()> body) {
  COVEY_RETURN_IF_ERROR(Run("BEGIN"));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  // After some errors SQLite has rolled back already, and this fails harmlessly.
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Error() const {
  const std::string message = absl::StrCat(path_.native(), ": ", sqlite3_errmsg(database_.get()));
  switch (sqlite3_errcode(database_.get())) {
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(message);
    case SQLITE_BUSY:
      return absl::UnavailableError(message);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
      if (const int cause = sqlite3_system_errno(database_.get()))
        return absl::ErrnoToStatus(cause, message);
      return absl::InternalError(message);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    // Every statement is our own, so it is the file that lacks a table or a column.
    case SQLITE_ERROR:
      return Damaged(sqlite3_errmsg(database_.get()));
    default:
      return absl::InternalError(message);
  }
}

}  // namespace covey::head
