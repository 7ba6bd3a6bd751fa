#pragma once

#include <cstdint>
#include <optional>

#include "common/file.h"

namespace covey::head {

// Where a database's first page has its `user_version`, and what that says.
inline constexpr size_t kFormatOffset = 60;
int32_t FormatIn(absl::string_view first_page);

struct WalScan {
  // The database's format, if a commit in the log sets it.
  std::optional<int32_t> format;

  // The log breaks off before commits that were written whole. SQLite drops those in silence, as it
  // rightly does with a last commit that was cut short.
  bool has_lost_commits = false;
};

// Reads SQLite's write-ahead log by its published layout, since SQLite itself cannot read one
// without writing beside it. A missing log is an empty one. It blocks, and says nothing of use
// while the log has a writer.
absl::StatusOr<WalScan> ScanWal(const fs::path& path);

}  // namespace covey::head
