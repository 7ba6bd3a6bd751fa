// Tar archives of folders. All of it blocks.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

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

inline constexpr ArchiveLimits kCheckpointLimits = {.bytes = int64_t{1} << 40,
                                                    .entries = 1'000'000};

// Weights hardly shrink, so a checkpoint is not worth compressing.
enum class Compression { kZstd, kNone };

// With kFollow, a link is packed as the file or the folder that it leads to.
enum class Links { kKeep, kFollow };

// Takes the next bytes of an archive: kArchivePiece of them, or fewer if they are the last.
using ArchiveSink = absl::FunctionRef<absl::Status(absl::string_view)>;
inline constexpr int kArchivePiece = 256 * 1024;

// Gives the next bytes of an archive, which last until the next call, and none at its end.
using ArchiveSource = absl::FunctionRef<absl::StatusOr<absl::string_view>()>;

// The files, links and folders below `root`, relative to it, each folder before its contents.
// INVALID_ARGUMENT if they are past `limits`.
absl::StatusOr<std::vector<std::string>> ListTree(const fs::path& root, ArchiveLimits limits);

// Writes an archive of `paths`, which are relative to `root`. Each is a file, a symbolic link
// or a folder (without its contents). Modes and modification times, to the second, are
// kept. An error of `sink` is returned as it is.
absl::Status PackArchive(const fs::path& root, const std::vector<std::string>& paths, int fd,
                         Compression compression = Compression::kZstd, Links links = Links::kKeep);
absl::Status PackArchive(const fs::path& root, const std::vector<std::string>& paths,
                         ArchiveSink sink, Compression compression, Links links = Links::kKeep);

// Unpacks a plain or zstd archive into `folder`, which is created. Nothing is written outside it.
// INVALID_ARGUMENT if the archive is damaged, is past `limits`, or has an entry that reaches
// outside or is a device. Symbolic links may point anywhere, and are never followed. The owner can
// always read a file and change a folder, and only files keep their times. An error of `source` is
// returned as it is, and it need not be read to its end.
absl::Status UnpackArchive(const fs::path& archive, const fs::path& folder, ArchiveLimits limits);
absl::Status UnpackArchive(ArchiveSource source, const fs::path& folder, ArchiveLimits limits);

// Whether UnpackArchive would accept these bytes. Writes nothing.
absl::Status CheckArchive(absl::string_view archive, ArchiveLimits limits);

}  // namespace covey
