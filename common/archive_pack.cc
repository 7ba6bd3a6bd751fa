// The half of common/archive.h that makes archives.

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include <absl/strings/str_cat.h>

#include "common/archive.h"
#include "common/text.h"

namespace covey {
namespace {

constexpr size_t kBlockBytes = 64 * 1024;

using Header = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

// Drains libarchive, and keeps the sink's own error.
struct Outflow {
  ArchiveSink sink;
  absl::Status status;

  static la_ssize_t Write(archive* /*writer*/, void* self, const void* data, size_t size) {
    Outflow& outflow = *static_cast<Outflow*>(self);
    if (outflow.status.ok()) outflow.status = outflow.sink({static_cast<const char*>(data), size});
    return outflow.status.ok() ? static_cast<la_ssize_t>(size) : ARCHIVE_FATAL;
  }
};

absl::Status WriteError(archive* writer) {
  const char* text = archive_error_string(writer);
  return absl::InternalError(
      absl::StrCat("cannot write the archive: ", text ? text : "unknown error"));
}

// Takes `size` bytes even of a file that has grown since.
absl::Status PackContents(archive* writer, const fs::path& path, int64_t size, Links links) {
  const int flags = O_RDONLY | O_NONBLOCK | (links == Links::kKeep ? O_NOFOLLOW : 0);
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, flags));
  std::array<char, kBlockBytes> block;
  while (size > 0) {
    const ssize_t count = read(file.get(), block.data(), std::min<int64_t>(size, block.size()));
    if (count < 0) return WithContext(ErrnoError("cannot read"), path.native());
    if (count == 0) {
      return absl::AbortedError(absl::StrCat(path.native(), " changed while it was being read"));
    }
    if (archive_write_data(writer, block.data(), count) != count) return WriteError(writer);
    size -= count;
  }
  return absl::OkStatus();
}

absl::Status PackEntry(archive* writer, const fs::path& root, const std::string& name,
                       Links links) {
  const fs::path path = root / name;
  struct stat info{};
  if (fstatat(AT_FDCWD, path.c_str(), &info, links == Links::kKeep ? AT_SYMLINK_NOFOLLOW : 0) !=
      0) {
    return WithContext(ErrnoError("cannot read"), path.native());
  }

  const Header header(archive_entry_new(), archive_entry_free);
  archive_entry_copy_pathname(header.get(), name.c_str());
  archive_entry_set_mode(header.get(), info.st_mode & (S_IFMT | ACCESSPERMS));
  archive_entry_set_mtime(header.get(), info.st_mtime, 0);
  if (S_ISREG(info.st_mode)) {
    archive_entry_set_size(header.get(), info.st_size);
  } else if (S_ISLNK(info.st_mode)) {
    std::error_code error;
    archive_entry_copy_symlink(header.get(), fs::read_symlink(path, error).c_str());
    if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + path.native());
  } else if (!S_ISDIR(info.st_mode)) {
    return absl::InvalidArgumentError(path.native() + " is not a file, a link or a folder");
  }
  if (archive_write_header(writer, header.get()) != ARCHIVE_OK) return WriteError(writer);
  return S_ISREG(info.st_mode) ? PackContents(writer, path, info.st_size, links) : absl::OkStatus();
}

absl::Status PackEntries(archive* writer, const fs::path& root,
                         const std::vector<std::string>& paths, Compression compression,
                         Links links, Outflow& outflow) {
  if (compression == Compression::kZstd &&
      (archive_write_add_filter_zstd(writer) != ARCHIVE_OK ||
       archive_write_set_filter_option(writer, "zstd", "compression-level", "1") != ARCHIVE_OK)) {
    return WriteError(writer);
  }
  // The GNU format stores names as bytes, where pax would convert them by the locale.
  if (archive_write_set_format_gnutar(writer) != ARCHIVE_OK ||
      archive_write_set_bytes_per_block(writer, kArchivePiece) != ARCHIVE_OK ||
      archive_write_set_bytes_in_last_block(writer, 1) != ARCHIVE_OK ||
      archive_write_open(writer, &outflow, nullptr, Outflow::Write, nullptr) != ARCHIVE_OK) {
    return WriteError(writer);
  }
  for (const std::string& path : paths) COVEY_RETURN_IF_ERROR(PackEntry(writer, root, path, links));
  return archive_write_close(writer) == ARCHIVE_OK ? absl::OkStatus() : WriteError(writer);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListTree(const fs::path& root, ArchiveLimits limits) {
  std::vector<std::string> paths;
  const size_t prefix = (root / "").native().size();
  int64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, error), end; entry != end;
       entry.increment(error)) {
    struct stat info{};
    if (lstat(entry->path().c_str(), &info) != 0) {
      return WithContext(ErrnoError("cannot read"), entry->path().native());
    }
    if (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode) && !S_ISDIR(info.st_mode)) continue;
    paths.push_back(entry->path().native().substr(prefix));
    if (S_ISREG(info.st_mode)) bytes += info.st_size;
    if (bytes > limits.bytes || std::ssize(paths) > limits.entries) {
      return absl::InvalidArgumentError(
          absl::StrCat(root.native(), " holds more than the limit of ", FormatBytes(limits.bytes),
                       " and ", limits.entries, " entries"));
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + root.native());
  return paths;
}

absl::Status PackArchive(const fs::path& root, const std::vector<std::string>& paths,
                         ArchiveSink sink, Compression compression, Links links) {
  Outflow outflow = {sink};
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  // The first error wins. Freeing the writer would end a broken archive as if it were whole, and
  // once there is an error the sink gets none of that.
  outflow.status.Update(PackEntries(writer.get(), root, paths, compression, links, outflow));
  return outflow.status;
}

absl::Status PackArchive(const fs::path& root, const std::vector<std::string>& paths, int fd,
                         Compression compression, Links links) {
  const auto write = [fd](absl::string_view piece) {
    return WithContext(WriteAll(fd, piece), "the archive");
  };
  return PackArchive(root, paths, write, compression, links);
}

}  // namespace covey
