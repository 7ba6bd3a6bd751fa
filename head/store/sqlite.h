// A thin layer over SQLite. All of it blocks, and an object is used by one thread at a time.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/types/span.h>
#include <google/protobuf/message_lite.h>

#include "common/file.h"
#include "common/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace covey::head {

// One row of a query's result.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Int(int column) const;

  // NaN for NULL, which is how SQLite stores a NaN.
  double Real(int column) const;

  absl::string_view Bytes(int column) const;

  // DATA_LOSS if the column does not hold such a message, as it was stored.
  absl::Status Parse(int column, google::protobuf::MessageLite& message) const;

 private:
  sqlite3_stmt* statement_;
};

// A database in write-ahead mode: a commit survives the death of the process at once, and a power
// cut once WalPath has been synced. Readers in other processes do not hold the writer up.
class Database {
 public:
  struct Blob {
    absl::string_view bytes;
  };

  // A number, text, bytes, or a message, which is stored with a seal.
  using Value =
      std::variant<int64_t, double, absl::string_view, Blob, const google::protobuf::MessageLite*>;

  enum class Mode { kRead, kWrite, kCreate, kFill };

  // One script for each format, from 1, that makes it of the one before. Only ever add to it.
  using Formats = absl::Span<const char* const>;

  // Looks at the files of a database that has no writer, and changes or makes none. Refuses a
  // format beyond the last, and a file that has been emptied. Returns a warning if its log has lost
  // commits, and the database is thus as it was before them. A missing database is no error.
  static absl::StatusOr<std::string> Inspect(const fs::path& path, Formats formats);

  // kWrite brings an earlier format up to the last, all at once or not at all, and kCreate also a
  // new or empty file. Both first check the whole file's structure. kRead changes no data, so a
  // reader must cope with every format. A format beyond the last is refused, but side files may
  // have changed by then: see Inspect. kFill is kCreate for a file that is worth nothing until
  // EndFilling, and so need not be synced at each step.
  static absl::StatusOr<Database> Open(const fs::path& path, Mode mode, Formats formats);

  // Syncs the database and its log, but not their folder.
  absl::Status EndFilling();

  // Moves the log into the database and empties it, unless a reader is in the way.
  absl::Status EmptyLog();

  // DATA_LOSS if the pages of `table`, or for "" of any, are damaged, by which a query could miss
  // rows. It reads them all.
  absl::Status Check(absl::string_view table);

  // DATA_LOSS, with the file's name.
  absl::Status Damaged(absl::string_view how) const;

  // As it was when it had been opened.
  int64_t format() const { return format_; }

  // Never open the database's other files in a process that may have it open: closing any
  // descriptor of a file drops all of the process's locks on it, and SQLite relies on those.
  static fs::path WalPath(const fs::path& path) { return path.native() + "-wal"; }

  // `sql` must be static: it is prepared once, and found again by its address. `each_row` may
  // return Enough() to skip the other rows.
  static absl::Status Enough() { return absl::CancelledError(); }
  absl::Status Run(const char* sql, absl::Span<const Value> values = {});
  absl::Status Query(const char* sql, absl::Span<const Value> values,
                     absl::FunctionRef<absl::Status(const Row&)> each_row);

  // The one number that a query gives, or 0 if it gives none.
  absl::StatusOr<int64_t> Number(const char* sql, absl::Span<const Value> values = {});

  // Commits what `body` does, or none of it. Reads within it all see the same moment.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

 private:
  struct Close {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  absl::Status Connect(const fs::path& path, Mode mode);
  absl::Status CheckFormat(int64_t format, Formats formats) const;
  absl::Status Prepare(Mode mode, Formats formats);
  absl::Status SetUpWriting(Mode mode);
  absl::Status Execute(const std::string& script);
  absl::Status Error() const;

  fs::path path_;
  int64_t format_ = 0;
  std::unique_ptr<sqlite3, Close> database_;
  absl::flat_hash_map<const void*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace covey::head
