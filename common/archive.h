// Tar archives of folders. All of it blocks.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/status.h"

namespace covey {

// Sizes are unpacked sizes.
struct ArchiveLimits {
  int64_t bytes;
  int64_t entries;
};

inline constexpr ArchiveLimits kSnapshotLimits = {.bytes = int64_t{256} << 20, .entries = 100'000};

// For the files that one attempt leaves in its working directory.
inline constexpr ArchiveLimits kKeptFileLimits = {.bytes = int64_t{4} << 30, .entries = 100'000};

// Writes to `fd` an archive, compressed with zstd, of `paths`, which are relative to `root`. Each
// is a file, a symbolic link (kept as a link) or a folder (without its contents). Modes and
// modification times, to the second, are kept.
absl::Status PackArchive(const fs::path& root, const std::vector<std::string>& paths, int fd);

// Unpacks a plain or zstd archive into `folder`, which is created. Nothing is written outside it.
// INVALID_ARGUMENT if the archive is damaged, is past `limits`, or has an entry that reaches
// outside or is a device. Symbolic links may point anywhere, and are never followed. The owner can
// always read a file and change a folder, and only files keep their times.
absl::Status UnpackArchive(const fs::path& archive, const fs::path& folder, ArchiveLimits limits);

// Whether UnpackArchive would accept these bytes. Writes nothing.
absl::Status CheckArchive(absl::string_view archive, ArchiveLimits limits);

}  // namespace covey
