#include "common/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <memory>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/text.h"

namespace covey {
namespace {

constexpr size_t kBlockBytes = 64 * 1024;

// No setuid, setgid or sticky bit travels.
constexpr mode_t kPermissions = 0777;

using Handle = std::unique_ptr<archive, int (*)(archive*)>;

// A path, as the names along it.
using Names = std::vector<std::string>;

const char* ErrorText(archive* handle) {
  const char* text = archive_error_string(handle);
  return text ? text : "unknown error";
}

absl::Status Damaged(archive* reader) {
  return absl::InvalidArgumentError(
      absl::StrCat("the archive is not a whole tar or tar.zst file: ", ErrorText(reader)));
}

absl::Status Refuse(absl::string_view path, absl::string_view why) {
  constexpr size_t kShownBytes = 200;
  return absl::InvalidArgumentError(
      absl::StrCat("the archive's entry \"",
                   absl::Utf8SafeCEscape(ToUtf8(path.substr(0, kShownBytes))), "\" ", why));
}

absl::StatusOr<Names> SplitPath(absl::string_view path) {
  if (absl::StartsWith(path, "/")) return Refuse(path, "has an absolute path");
  if (path.size() >= PATH_MAX) return Refuse(path, "has too long a path");
  Names names;
  for (const absl::string_view name : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (name == "..") return Refuse(path, "reaches outside its folder");
    if (name.size() > NAME_MAX) return Refuse(path, "has too long a name");
    if (name != ".") names.emplace_back(name);
  }
  return names;
}

struct Entry {
  std::string path;
  Names names;
  mode_t mode = 0;
  timespec modified{};
  int64_t size = 0;
  std::string link_target;
  Names same_as;  // For a hard link.
};

// Decides whether entries may be unpacked, from those before them alone. It never looks at a disk,
// so checking and unpacking agree.
class Gate {
 public:
  explicit Gate(ArchiveLimits limits) : limits_(limits) {}

  absl::StatusOr<Entry> Admit(archive_entry* header) {
    const char* path = archive_entry_pathname(header);
    Entry entry = {.path = path ? path : "",
                   .mode = archive_entry_mode(header) & (S_IFMT | kPermissions),
                   .modified = {.tv_sec = archive_entry_mtime(header)},
                   .size = archive_entry_size(header)};
    COVEY_ASSIGN_OR_RETURN(entry.names, SplitPath(entry.path));
    if (const char* original = archive_entry_hardlink(header)) {
      COVEY_RETURN_IF_ERROR(ResolveHardLink(original, entry));
    } else if (S_ISLNK(entry.mode)) {
      const char* target = archive_entry_symlink(header);
      entry.link_target = target ? target : "";
      if (entry.link_target.empty() || entry.link_target.size() >= PATH_MAX) {
        return Refuse(entry.path, "is a link with no usable target");
      }
    } else if (!S_ISREG(entry.mode) && !S_ISDIR(entry.mode)) {
      return Refuse(entry.path, "is not a file, a link or a folder");
    }
    if (entry.names.empty() && !S_ISDIR(entry.mode)) return Refuse(entry.path, "has no name");
    COVEY_RETURN_IF_ERROR(Record(entry));
    COVEY_RETURN_IF_ERROR(Count(entry));
    return entry;
  }

 private:
  struct Node {
    size_t id;
    mode_t mode;
    int64_t size;
  };

  // A hard link counts as the file that it names, since whoever copies the folder pays for both.
  absl::Status ResolveHardLink(absl::string_view original, Entry& entry) const {
    entry.same_as = SplitPath(original).value_or(Names());
    const Node* node = Find(entry.same_as);
    if (!node || !S_ISREG(node->mode) || entry.same_as == entry.names) {
      return Refuse(entry.path, "is a hard link to something that is not a file of the archive");
    }
    entry.mode = node->mode;
    entry.size = node->size;
    return absl::OkStatus();
  }

  const Node* Find(const Names& names) const {
    const Node* node = nullptr;
    for (const std::string& name : names) {
      const auto found = nodes_.find(std::pair(node ? node->id : 0, name));
      if (found == nodes_.end()) return nullptr;
      node = &found->second;
    }
    return node;
  }

  // Notes the entry and the folders that it implies. As in tar, a later file replaces an earlier.
  absl::Status Record(const Entry& entry) {
    size_t parent = 0;
    for (const std::string& name : entry.names) {
      const bool last = &name == &entry.names.back();
      const Node fresh = {nodes_.size() + 1, last ? entry.mode : S_IFDIR, entry.size};
      Node& node = nodes_.try_emplace(std::pair(parent, name), fresh).first->second;
      if (S_ISDIR(node.mode) != S_ISDIR(fresh.mode)) {
        return Refuse(entry.path, last ? "is there both as a folder and as a file"
                                       : "would be written through a link or a file");
      }
      node = {node.id, fresh.mode, fresh.size};
      parent = node.id;
    }
    return absl::OkStatus();
  }

  absl::Status Count(const Entry& entry) {
    if (std::max<int64_t>(++entries_, nodes_.size()) > limits_.entries) {
      return absl::InvalidArgumentError(
          absl::StrCat("the archive has more entries than the limit of ", limits_.entries));
    }
    if (entry.size < 0 || entry.size > limits_.bytes - bytes_) {
      return absl::InvalidArgumentError(absl::StrCat(
          "unpacked, the archive is larger than the limit of ", FormatBytes(limits_.bytes)));
    }
    bytes_ += entry.size;
    return absl::OkStatus();
  }

  const ArchiveLimits limits_;
  int64_t entries_ = 0;
  int64_t bytes_ = 0;

  // By the id of the parent (0 for the top) and the name.
  absl::flat_hash_map<std::pair<size_t, std::string>, Node> nodes_;
};

// Writes entries below a folder and follows no link, not even one that was there before.
// libarchive's own disk writer sets the umask as it goes, which other threads would see.
class Extractor {
 public:
  explicit Extractor(Fd root) : root_(std::move(root)) {}

  absl::Status Extract(archive* reader, const Entry& entry) {
    if (entry.names.empty()) return absl::OkStatus();
    COVEY_ASSIGN_OR_RETURN(const Fd parent, OpenParent(entry.names));
    const char* name = entry.names.back().c_str();
    if (S_ISDIR(entry.mode)) {
      COVEY_ASSIGN_OR_RETURN(const Fd folder, OpenFolder(parent, name));
      return Result(fchmod(folder.get(), entry.mode | S_IRWXU));
    }
    unlinkat(parent.get(), name, 0);
    if (S_ISLNK(entry.mode))
      return Result(symlinkat(entry.link_target.c_str(), parent.get(), name));
    if (entry.same_as.empty()) return ExtractFile(reader, entry, parent);
    COVEY_ASSIGN_OR_RETURN(const Fd source, OpenParent(entry.same_as));
    return Result(linkat(source.get(), entry.same_as.back().c_str(), parent.get(), name, 0));
  }

 private:
  static absl::Status Result(int returned) {
    return returned < 0 ? ErrnoError("cannot write") : absl::OkStatus();
  }

  // Creates it if it is missing.
  static absl::StatusOr<Fd> OpenFolder(const Fd& parent, const char* name) {
    constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    Fd folder(openat(parent.get(), name, kFlags));
    if (!folder.valid() && errno == ENOENT && mkdirat(parent.get(), name, 0777) == 0) {
      folder = Fd(openat(parent.get(), name, kFlags));
    }
    COVEY_RETURN_IF_ERROR(Result(folder.get()));
    return folder;
  }

  absl::StatusOr<Fd> OpenParent(const Names& names) const {
    COVEY_ASSIGN_OR_RETURN(Fd folder, OpenFolder(root_, names.size() > 1 ? names[0].c_str() : "."));
    for (size_t i = 1; i + 1 < names.size(); ++i) {
      COVEY_ASSIGN_OR_RETURN(folder, OpenFolder(folder, names[i].c_str()));
    }
    return folder;
  }

  static absl::Status ExtractFile(archive* reader, const Entry& entry, const Fd& parent) {
    const Fd file(openat(parent.get(), entry.names.back().c_str(),
                         O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    COVEY_RETURN_IF_ERROR(Result(file.get()));
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    int result = ARCHIVE_OK;
    while ((result = archive_read_data_block(reader, &data, &size, &offset)) == ARCHIVE_OK) {
      if (offset < 0 || offset > entry.size - static_cast<int64_t>(size)) {
        return Refuse(entry.path, "has data past its end");
      }
      // A sparse file's blocks have gaps between them, and after the last.
      if (lseek(file.get(), offset, SEEK_SET) < 0) return Result(-1);
      COVEY_RETURN_IF_ERROR(WriteAll(file.get(), {static_cast<const char*>(data), size}));
    }
    if (result != ARCHIVE_EOF) return Damaged(reader);
    COVEY_RETURN_IF_ERROR(Result(ftruncate(file.get(), entry.size)));
    COVEY_RETURN_IF_ERROR(Result(fchmod(file.get(), entry.mode | S_IRUSR)));
    const std::array<timespec, 2> times = {entry.modified, entry.modified};
    return Result(futimens(file.get(), times.data()));
  }

  Fd root_;
};

// Feeds libarchive, and keeps the source's own error.
struct Inflow {
  ArchiveSource source;
  absl::Status status;

  static la_ssize_t Read(archive* /*reader*/, void* self, const void** data) {
    Inflow& inflow = *static_cast<Inflow*>(self);
    const absl::StatusOr<absl::string_view> piece = inflow.source();
    inflow.status.Update(piece.status());
    if (!piece.ok()) return ARCHIVE_FATAL;
    *data = piece->data();
    return std::ssize(*piece);
  }
};

Handle NewReader() {
  Handle reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_format_tar(reader.get());
  return reader;
}

// With no extractor, it only checks.
absl::Status ReadEntries(archive* reader, ArchiveLimits limits, Extractor* extractor) {
  // Headers can be large and compress to nothing, so they have a limit of their own.
  const int64_t most_tar_bytes = limits.bytes + (limits.entries + 1) * 3 * PATH_MAX;
  Gate gate(limits);
  while (true) {
    archive_entry* header = nullptr;
    const int result = archive_read_next_header(reader, &header);
    if (result == ARCHIVE_EOF) return absl::OkStatus();
    // A pax name that the locale cannot spell comes with a warning, and with its bytes unchanged.
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return Damaged(reader);
    COVEY_ASSIGN_OR_RETURN(const Entry entry, gate.Admit(header));
    if (archive_filter_bytes(reader, 0) > most_tar_bytes) {
      return Refuse(entry.path, "has too large a header");
    }
    if (!extractor) continue;
    if (const absl::Status status = extractor->Extract(reader, entry); !status.ok()) {
      return WithContext(status, ToUtf8(entry.path));
    }
  }
}

}  // namespace

absl::Status UnpackArchive(ArchiveSource source, const fs::path& folder, ArchiveLimits limits) {
  COVEY_RETURN_IF_ERROR(MakeFolders(folder));
  COVEY_ASSIGN_OR_RETURN(Fd root, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  Inflow inflow = {source};
  const Handle reader = NewReader();
  Extractor extractor(std::move(root));
  const absl::Status status =
      archive_read_open(reader.get(), &inflow, nullptr, Inflow::Read, nullptr) == ARCHIVE_OK
          ? ReadEntries(reader.get(), limits, &extractor)
          : Damaged(reader.get());
  return inflow.status.ok() ? status : inflow.status;
}

absl::Status UnpackArchive(const fs::path& archive, const fs::path& folder, ArchiveLimits limits) {
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(archive, O_RDONLY));
  std::array<char, kBlockBytes> block;
  const auto next = [&]() -> absl::StatusOr<absl::string_view> {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()));
    if (count < 0) return WithContext(ErrnoError("cannot read"), archive.native());
    return absl::string_view(block.data(), count);
  };
  return UnpackArchive(next, folder, limits);
}

absl::Status CheckArchive(absl::string_view archive, ArchiveLimits limits) {
  const Handle reader = NewReader();
  if (archive_read_open_memory(reader.get(), archive.data(), archive.size()) != ARCHIVE_OK) {
    return Damaged(reader.get());
  }
  return ReadEntries(reader.get(), limits, nullptr);
}

}  // namespace covey
