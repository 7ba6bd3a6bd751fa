#include "worker/process/folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/secrets.h"

namespace covey::worker {
namespace {

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr const char* kFolderPrefix = "worker-";
constexpr const char* kLockSuffix = ".lock";
constexpr size_t kFolderDigits = 12;

enum class Removal { kDone, kNotEmpty, kFailed };

// A mount point gives EBUSY, not ENOTEMPTY, which is what keeps RemoveTree out of it.
Removal RemoveEntry(int at, const std::string& name) {
  if (unlinkat(at, name.c_str(), 0) == 0 || errno == ENOENT) return Removal::kDone;
  if (errno != EISDIR) return Removal::kFailed;
  if (unlinkat(at, name.c_str(), AT_REMOVEDIR) == 0) return Removal::kDone;
  return errno == ENOTEMPTY || errno == EEXIST ? Removal::kNotEmpty : Removal::kFailed;
}

ino_t InodeOf(const Fd& folder) {
  struct stat info{};
  return fstat(folder.get(), &info) == 0 ? info.st_ino : 0;
}

// Holds one descriptor and does not recurse, since a trial chooses the depth.
void EmptyFolder(const std::string& path) {
  struct Level {
    ino_t inode;
    std::vector<std::string> left;
  };
  std::vector<Level> levels;
  Fd here;
  const auto enter = [&](int at, const std::string& name) {
    fchmodat(at, name.c_str(), S_IRWXU, 0);
    Fd folder(openat(at, name.c_str(), kFolderFlags));
    absl::StatusOr<std::vector<std::string>> names = ListFolder(folder.get(), ".");
    if (!names.ok()) return false;
    levels.push_back({InodeOf(folder), *std::move(names)});
    here = std::move(folder);
    return true;
  };

  if (!enter(AT_FDCWD, path)) return;
  while (true) {
    if (levels.back().left.empty()) {
      levels.pop_back();
      here = Fd(openat(here.get(), "..", kFolderFlags));
      // If the folder was moved meanwhile, its parent is somebody else's.
      if (levels.empty() || InodeOf(here) != levels.back().inode) return;
      RemoveEntry(here.get(), levels.back().left.back());
    } else if (const std::string name = levels.back().left.back();
               RemoveEntry(here.get(), name) == Removal::kNotEmpty && enter(here.get(), name)) {
      continue;
    }
    levels.back().left.pop_back();
  }
}

// Some shared file systems keep locks for each host apart, so another host's would seem free. A
// lock that names no host is from a full disk, or an earlier release.
bool IsOfThisHost(const fs::path& lock) {
  constexpr size_t kLongestHostName = 1024;
  const absl::StatusOr<std::string> host = ReadFile(lock, kLongestHostName);
  return host.ok() && (host->empty() || *host == HostName());
}

// A work root may be any folder of the user's, with files whose names are much like a worker's.
bool IsWorkFolderOfThisHost(const fs::path& root, absl::string_view name) {
  const fs::path lock = root / absl::StrCat(name, kLockSuffix);
  return absl::ConsumePrefix(&name, kFolderPrefix) && name.size() == kFolderDigits &&
         std::ranges::all_of(name, absl::ascii_isxdigit) && IsOfThisHost(lock);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListFolder(int at, const std::string& path) {
  const int fd = openat(at, path.c_str(), kFolderFlags);
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(fd < 0 ? nullptr : fdopendir(fd), closedir);
  if (!folder) return WithContext(ErrnoError("cannot list"), path);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(folder.get())) {
    const absl::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

absl::Status RemoveTree(const std::string& path) {
  Removal removal = RemoveEntry(AT_FDCWD, path);
  if (removal == Removal::kNotEmpty) {
    EmptyFolder(path);
    removal = RemoveEntry(AT_FDCWD, path);
  }
  return removal == Removal::kDone ? absl::OkStatus()
                                   : WithContext(ErrnoError("cannot remove"), path);
}

absl::StatusOr<WorkFolder> WorkFolder::Lock(const fs::path& path) {
  COVEY_ASSIGN_OR_RETURN(Fd lock, LockFile(path.native() + kLockSuffix));
  return WorkFolder(path, std::move(lock));
}

// The lock comes before the folder, so no other worker ever takes a new folder for abandoned.
absl::StatusOr<WorkFolder> WorkFolder::Create(const fs::path& work_root) {
  COVEY_RETURN_IF_ERROR(MakeFolders(work_root));
  std::error_code error;
  const fs::path root = fs::canonical(work_root, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot open " + work_root.native());
  COVEY_ASSIGN_OR_RETURN(WorkFolder folder,
                         Lock(root / (kFolderPrefix + RandomKey().substr(0, kFolderDigits))));
  WriteAll(folder.lock(), HostName()).IgnoreError();
  COVEY_RETURN_IF_ERROR(MakeFolders(folder.path()));
  return folder;
}

// What cannot be removed now is tried again by the next worker to start.
void WorkFolder::Remove() const {
  if (RemoveTree(path_).ok()) unlink((path_.native() + kLockSuffix).c_str());
}

void WorkFolder::RemoveAbandoned() const {
  const fs::path root = path_.parent_path();
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(AT_FDCWD, root);
  if (!names.ok()) return;
  for (const std::string& name : *names) {
    if (!IsWorkFolderOfThisHost(root, name)) continue;
    if (const absl::StatusOr<WorkFolder> other = Lock(root / name); other.ok()) other->Remove();
  }
}

}  // namespace covey::worker
