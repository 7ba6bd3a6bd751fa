#include "head/store/sqlite.h"

#include <sqlite3.h>

#include <limits>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace covey::head {
namespace {

constexpr int kBusyTimeoutMs = 5000;

// When the log is this long, a commit moves it into the database.
constexpr int64_t kLogBytes = 4 << 20;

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
    const std::string bytes = message->SerializeAsString();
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
  const absl::string_view bytes = Bytes(column);
  if (message.ParseFromArray(bytes.data(), bytes.size())) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      sqlite3_db_filename(sqlite3_db_handle(statement_), "main"), " holds a damaged record"));
}

void Database::Close::operator()(sqlite3* database) const { sqlite3_close_v2(database); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<Database> Database::Open(const fs::path& path, Mode mode, Formats formats) {
  const int flags = SQLITE_OPEN_NOMUTEX |
                    (mode == Mode::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE) |
                    (mode >= Mode::kCreate ? SQLITE_OPEN_CREATE : 0);
  sqlite3* handle = nullptr;
  const int opened = sqlite3_open_v2(path.c_str(), &handle, flags, nullptr);
  Database database;
  database.path_ = path;
  database.database_.reset(handle);
  if (opened != SQLITE_OK) return database.Error();
  COVEY_RETURN_IF_ERROR(database.Prepare(mode, formats));
  return database;
}

absl::Status Database::Prepare(Mode mode, Formats formats) {
  sqlite3_busy_timeout(database_.get(), kBusyTimeoutMs);
  // SQLite can read a database in a read-only folder only if its side files are there.
  int keep_side_files = 1;
  sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_PERSIST_WAL, &keep_side_files);

  COVEY_ASSIGN_OR_RETURN(const int64_t version, Number("PRAGMA user_version"));
  const int64_t last = std::ssize(formats);
  if (version > last) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s has format %d, from a later release of Covey; this one reads formats up to %d",
        path_.native(), version, last));
  }
  if (version < 0 || (version == 0 && mode < Mode::kCreate)) {
    return absl::DataLossError(absl::StrCat(path_.native(), " is not a whole Covey database"));
  }
  format_ = mode == Mode::kRead ? version : last;
  if (mode == Mode::kRead) return absl::OkStatus();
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
  sqlite3_file* file = nullptr;
  sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_FILE_POINTER,
                       static_cast<void*>(&file));
  if (file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) != SQLITE_OK) {
    return ErrnoError("cannot sync " + path_.native());
  }
  return Execute("PRAGMA synchronous = NORMAL");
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
      return absl::DataLossError(message);
    default:
      return absl::InternalError(message);
  }
}

}  // namespace covey::head
