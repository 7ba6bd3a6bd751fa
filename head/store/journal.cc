#include "head/store/journal.h"

#include <zstd.h>

#include <algorithm>
#include <climits>

#include <absl/strings/str_cat.h>

#include "head/store/seal.h"

namespace covey::head {
namespace {

// A burst of reports is so repetitive that it shrinks to a fraction. A few are not worth the time.
// An entry is compressed if, and only if, it is shorter than its `size`.
constexpr size_t kLeastToCompress = 2048;

absl::Status DamagedEntry(const Database& database, int64_t id) {
  return database.Damaged(absl::StrCat("entry ", id, " of its journal is not as it was written"));
}

bool ParseEntry(absl::string_view sealed, int64_t previous, JournalEntry& entry) {
  const std::optional<absl::string_view> bytes = Unseal(sealed, absl::StrCat(previous));
  return bytes && entry.ParseFromArray(bytes->data(), bytes->size());
}

bool Decode(absl::string_view stored, int64_t size, int64_t previous, JournalEntry& entry) {
  if (size == std::ssize(stored)) return ParseEntry(stored, previous, entry);
  if (size < 0 || size > INT_MAX ||
      ZSTD_getFrameContentSize(stored.data(), stored.size()) != static_cast<uint64_t>(size)) {
    return false;
  }
  std::string plain(size, '\0');
  return ZSTD_decompress(plain.data(), size, stored.data(), stored.size()) == plain.size() &&
         ParseEntry(plain, previous, entry);
}

}  // namespace

absl::StatusOr<int64_t> JournalEnd(Database& database) {
  return database.Number("SELECT max(id) FROM journal");
}

absl::StatusOr<int64_t> LastEntry(Database& database, int64_t trial) {
  return database.Number("SELECT last_entry FROM trials WHERE id = ?", {trial});
}

absl::Status AppendEntry(Database& database, int64_t id, int64_t previous,
                         const JournalEntry& entry) {
  std::string bytes = Seal(entry.SerializeAsString(), absl::StrCat(previous));
  const int64_t size = std::ssize(bytes);
  if (bytes.size() >= kLeastToCompress) {
    std::string packed(bytes.size() - 1, '\0');
    // It fails if the result would be no shorter.
    const size_t length = ZSTD_compress(packed.data(), packed.size(), bytes.data(), size, 1);
    if (!ZSTD_isError(length)) bytes.assign(packed, 0, length);
  }
  return database.Run("INSERT INTO journal VALUES (?, ?, ?, ?)",
                      {id, previous, size, Database::Blob{bytes}});
}

absl::Status ReadEntry(Database& database, int64_t id, JournalEntry& entry) {
  bool whole = false;
  COVEY_RETURN_IF_ERROR(database.Query(
      "SELECT entry, size, previous FROM journal WHERE id = ?", {id}, [&](const Row& row) {
        whole = Decode(row.Bytes(0), row.Int(1), row.Int(2), entry);
        return absl::OkStatus();
      }));
  return whole ? absl::OkStatus() : DamagedEntry(database, id);
}

absl::StatusOr<std::vector<ChainLink>> ReadChain(Database& database, int64_t after, int64_t last) {
  std::vector<ChainLink> chain;
  for (int64_t id = last; id > after;) {
    int64_t previous = id;
    COVEY_RETURN_IF_ERROR(database.Query("SELECT previous, size FROM journal WHERE id = ?", {id},
                                         [&](const Row& row) {
                                           previous = row.Int(0);
                                           chain.push_back({id, static_cast<size_t>(row.Int(1))});
                                           return absl::OkStatus();
                                         }));
    if (previous >= id) return DamagedEntry(database, id);
    id = previous;
  }
  std::ranges::reverse(chain);
  return chain;
}

}  // namespace covey::head
