#include "worker/process/workspace.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <numeric>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/archive.h"
#include "worker/process/folders.h"

namespace covey::worker {
namespace {

constexpr size_t kMissingPathsShown = 5;

// For folders and links, whose times archives do not keep: the year 2000, since zip refuses 1970.
constexpr timespec kLongAgo = {.tv_sec = 946'684'800};

// A small file that was left out, such as a git-ignored model.pt from a run by hand, is as likely
// to be written as read. Through a link, parallel trials would all write the user's own copy.
constexpr int64_t kLargestCopiedFile = 32 << 20;
constexpr int64_t kMostCopiedBytes = 2 * kLargestCopiedFile;

bool CopyIfSmall(const fs::path& from, const fs::path& to, int64_t& room) {
  struct stat info{};
  std::error_code error;
  if (lstat(from.c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
      info.st_size > std::min(room, kLargestCopiedFile) || !fs::copy_file(from, to, error)) {
    return false;
  }
  room -= info.st_size;
  const std::array<timespec, 2> times = {info.st_atim, {.tv_sec = info.st_mtim.tv_sec}};
  utimensat(AT_FDCWD, to.c_str(), times.data(), 0);
  return true;
}

// `path` comes from a client, so it may not lead up, or through a link.
bool AddLink(const std::string& folder, const std::string& path, const std::string& origin,
             int64_t& copy_room) {
  if (absl::StrContains(path, '\0')) return false;
  std::string link = folder;
  for (const absl::string_view name : absl::StrSplit(path, '/')) {
    if (name.empty() || name == "." || name == "..") return false;
    struct stat info{};
    if (lstat(link.c_str(), &info) == 0 ? !S_ISDIR(info.st_mode) : mkdir(link.c_str(), 0777) != 0) {
      return false;
    }
    absl::StrAppend(&link, "/", name);
  }
  const std::string target = absl::StrCat(origin, "/", path);
  return CopyIfSmall(target, link, copy_room) || symlink(target.c_str(), link.c_str()) == 0;
}

// Returns the first few paths that got no link.
std::vector<std::string> AddLinks(const std::string& folder, const v1::SnapshotOrigin& origin) {
  std::error_code ignored;
  const bool here = origin.host() == HostName() && origin.folder().starts_with('/') &&
                    fs::is_directory(origin.folder(), ignored);
  int64_t room = here ? kSnapshotLimits.entries : 0;
  int64_t copy_room = kMostCopiedBytes;
  std::vector<std::string> missing;
  for (const std::string& path : origin.left_out()) {
    const bool linked = --room >= 0 && AddLink(folder, path, origin.folder(), copy_room);
    if (!linked) missing.push_back(path);
  }
  // A trial is likelier to have wanted data/ than .git/.
  std::ranges::stable_partition(missing, [](const std::string& p) { return !p.starts_with('.'); });
  missing.resize(std::min(missing.size(), kMissingPathsShown));
  return missing;
}

absl::Status AddEntries(Manifest& manifest, const std::string& path, size_t parent) {
  const std::string source = manifest.folder + path;
  struct stat info{};
  if (lstat(source.c_str(), &info) != 0) return WithContext(ErrnoError("cannot read"), source);
  const size_t index = manifest.entries.size();
  manifest.entries.push_back(
      {path, info.st_mode, S_ISREG(info.st_mode) ? info.st_mtim : kLongAgo, parent});
  manifest.paths.insert(path);
  if (S_ISDIR(info.st_mode)) {
    COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(AT_FDCWD, source));
    for (const std::string& name : names) {
      COVEY_RETURN_IF_ERROR(AddEntries(manifest, absl::StrCat(path, "/", name), index));
    }
  }
  manifest.entries[index].end = manifest.entries.size();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Manifest>> Manifest::Build(const std::string& folder,
                                                                const v1::SnapshotOrigin& origin) {
  auto manifest = std::make_shared<Manifest>();
  manifest->folder = folder;
  manifest->missing_paths = AddLinks(folder, origin);
  COVEY_RETURN_IF_ERROR(AddEntries(*manifest, "", 0));
  return manifest;
}

Workspace::Stamp::Stamp(const struct stat& info)
    : inode(info.st_ino),
      size(info.st_size),
      mode(info.st_mode),
      user(info.st_uid),
      group(info.st_gid),
      modified(info.st_mtim.tv_sec, info.st_mtim.tv_nsec),
      changed(info.st_ctim.tv_sec, info.st_ctim.tv_nsec) {}

Workspace::Workspace(std::string path, std::shared_ptr<const Manifest> manifest)
    : path_(std::move(path)), manifest_(std::move(manifest)), stamps_(manifest_->entries.size()) {}

absl::StatusOr<std::unique_ptr<Workspace>> Workspace::Create(
    std::string path, std::shared_ptr<const Manifest> manifest) {
  Changes everything = {.lost = std::vector<size_t>(manifest->entries.size())};
  std::iota(everything.lost.begin(), everything.lost.end(), 0);
  auto workspace = std::make_unique<Workspace>(std::move(path), std::move(manifest));
  COVEY_RETURN_IF_ERROR(workspace->Restore(everything));
  return workspace;
}

// An entry is looked at only once its parents are known to be real folders, so no link is followed.
absl::StatusOr<Workspace::Changes> Workspace::Scan() const {
  // Short paths from here are quicker to look up than whole ones.
  const Fd top(open(path_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!top.valid() && errno != ENOENT) return WithContext(ErrnoError("cannot open"), path_);
  Changes changes;
  for (size_t index = 0; index < stamps_.size();) {
    const Manifest::Entry& entry = manifest_->entries[index];
    const char* relative = index == 0 ? "" : &entry.path[1];
    struct stat info{};
    const bool present =
        fstatat(top.get(), relative, &info, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
    if (present && Stamp(info) == stamps_[index]) {
      ++index;
    } else if (present && S_ISDIR(info.st_mode) && S_ISDIR(entry.mode)) {
      if (info.st_mode != entry.mode) chmod((path_ + entry.path).c_str(), entry.mode & ALLPERMS);
      COVEY_RETURN_IF_ERROR(FindNewEntries(entry.path, changes));
      changes.touched.push_back(index++);
    } else {
      if (present) changes.written.push_back(entry.path);
      while (index < entry.end) changes.lost.push_back(index++);
    }
  }
  return changes;
}

bool Workspace::IsStillEmpty() const {
  struct stat info{};
  return stamps_.size() == 1 && lstat(path_.c_str(), &info) == 0 && Stamp(info) == stamps_[0];
}

absl::Status Workspace::FindNewEntries(const std::string& folder, Changes& changes) const {
  COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                         ListFolder(AT_FDCWD, path_ + folder));
  for (const std::string& name : names) {
    std::string path = absl::StrCat(folder, "/", name);
    if (!manifest_->paths.contains(path)) changes.written.push_back(std::move(path));
  }
  return absl::OkStatus();
}

absl::Status Workspace::Restore(const Changes& changes) {
  for (const std::string& path : changes.written) COVEY_RETURN_IF_ERROR(RemoveTree(path_ + path));
  for (const size_t index : changes.touched) {
    const std::string path = path_ + manifest_->entries[index].path;
    if (lchown(path.c_str(), stamps_[index].user, stamps_[index].group) != 0) {
      return WithContext(ErrnoError("cannot restore the owner"), path);
    }
  }
  absl::flat_hash_set<size_t> unsealed(changes.touched.begin(), changes.touched.end());
  for (const size_t index : changes.lost) {
    COVEY_RETURN_IF_ERROR(Copy(manifest_->entries[index]));
    unsealed.insert({index, manifest_->entries[index].parent});
  }
  for (const size_t index : unsealed) COVEY_RETURN_IF_ERROR(Seal(index));
  return absl::OkStatus();
}

absl::Status Workspace::Copy(const Manifest::Entry& entry) const {
  const fs::path from = manifest_->folder + entry.path;
  const fs::path to = path_ + entry.path;
  std::error_code error;
  if (S_ISDIR(entry.mode)) {
    fs::create_directory(to, error);
    if (!error) fs::permissions(to, static_cast<fs::perms>(entry.mode & ALLPERMS), error);
  } else if (S_ISLNK(entry.mode)) {
    fs::copy_symlink(from, to, error);
  } else {
    fs::copy_file(from, to, error);
  }
  return absl::ErrnoToStatus(error.value(), "cannot create " + to.native());
}

// Gives an entry its old time, and records what it looks like untouched.
absl::Status Workspace::Seal(size_t index) {
  const Manifest::Entry& entry = manifest_->entries[index];
  const std::string path = path_ + entry.path;
  const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_NOW}, entry.modified}};
  struct stat info{};
  if (utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0 ||
      lstat(path.c_str(), &info) != 0) {
    return WithContext(ErrnoError("cannot set the time"), path);
  }
  stamps_[index] = Stamp(info);
  return absl::OkStatus();
}

}  // namespace covey::worker
