#include "worker/process/checkpoint_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <thread>
#include <tuple>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include "common/archive.h"
#include "common/text.h"
#include "worker/process/folders.h"

namespace covey::worker {
namespace {

constexpr absl::string_view kMissing = "there is no such file or folder";
constexpr absl::string_view kDeleted = "files were deleted from it while it was being saved";

// Also if they are the same. Neither may have a link, "." or ".." in it.
bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// Empty if it is not there.
fs::path RealPath(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path, error);
}

// Lists a checkpoint, each folder before what it holds.
class CheckpointLister {
 public:
  // `root` is a real path.
  explicit CheckpointLister(fs::path root) : root_(std::move(root)) {}

  // The file of that name, or with none, all.
  absl::Status Add(const std::string& file) {
    if (!file.empty()) return Visit({.real = root_}, file);
    for (folders_.push_back({.real = root_}); !folders_.empty(); folders_.pop_front()) {
      const Folder& folder = folders_.front();
      COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                             ListFolder(AT_FDCWD, folder.real));
      newest_entry_ = absl::InfinitePast();
      for (const std::string& name : names) COVEY_RETURN_IF_ERROR(Visit(folder, name));
      struct stat info{};
      if (stat(folder.real.c_str(), &info) != 0) return absl::NotFoundError(kMissing);
      may_be_shrinking_ |= absl::TimeFromTimespec(info.st_mtim) > newest_entry_;
    }
    return absl::OkStatus();
  }

  const std::vector<std::string>& paths() const { return paths_; }
  const std::string& warning() const { return warning_; }

  // Some folder has changed since all that it holds did, or holds nothing.
  bool may_be_shrinking() const { return may_be_shrinking_; }

  absl::Status CheckSameAs(const CheckpointLister& later) const {
    if (stamps_ == later.stamps_) return absl::OkStatus();
    const auto is_left = [&](const std::string& path) { return later.stamps_.contains(path); };
    return std::ranges::all_of(paths_, is_left)
               ? absl::AbortedError(
                     "it changed while it was being saved; name a checkpoint only once it is "
                     "complete, and then leave it alone")
               : absl::NotFoundError(kDeleted);
  }

 private:
  using Stamp = std::tuple<ino_t, off_t, absl::Time>;

  struct Folder {
    // Its path in the archive, with a final "/", and where it really is.
    std::string prefix;
    fs::path real;

    bool is_behind_link = false;
  };

  absl::Status Visit(const Folder& folder, const std::string& name) {
    const std::string path = folder.prefix + name;
    fs::path real = folder.real / name;
    struct stat info{};
    if (lstat(real.c_str(), &info) != 0) return WithContext(ErrnoError("cannot read"), path);
    newest_entry_ = std::max(newest_entry_, absl::TimeFromTimespec(info.st_ctim));
    const bool is_link = S_ISLNK(info.st_mode);
    if (is_link && stat(real.c_str(), &info) != 0) return LeaveOut(path, "is a broken link");
    if (S_ISDIR(info.st_mode)) {
      if (is_link) {
        real = RealPath(real);
        if (!IsWithin(real, root_)) return LeaveOut(path, "is a link to a folder outside it");
        // With one such link on a path there can be no loop.
        if (folder.is_behind_link || IsWithin(folder.real, real)) {
          return LeaveOut(path, "is a link that may lead in a circle");
        }
      }
      folders_.push_back({path + "/", std::move(real), folder.is_behind_link || is_link});
    } else if (S_ISREG(info.st_mode)) {
      bytes_ += info.st_size;
    } else {
      return LeaveOut(path, "is not a file or a folder");
    }
    paths_.push_back(path);
    Stamp& stamp = stamps_[path];
    if (S_ISREG(info.st_mode))
      stamp = {info.st_ino, info.st_size, absl::TimeFromTimespec(info.st_mtim)};
    if (bytes_ <= kCheckpointLimits.bytes && std::ssize(paths_) <= kCheckpointLimits.entries) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("a checkpoint may have at most ", FormatBytes(kCheckpointLimits.bytes), " in ",
                     kCheckpointLimits.entries, " files and folders"));
  }

  absl::Status LeaveOut(const std::string& path, absl::string_view why) {
    if (warning_.empty()) {
      warning_ = absl::StrCat("not all of a checkpoint was saved, starting with ",
                              JsonQuote(ToUtf8(path)), ", which ", why);
    }
    return absl::OkStatus();
  }

  const fs::path root_;
  std::deque<Folder> folders_;
  std::vector<std::string> paths_;
  std::map<std::string, Stamp> stamps_;
  absl::Time newest_entry_;
  bool may_be_shrinking_ = false;
  int64_t bytes_ = 0;
  std::string warning_;
};

}  // namespace

absl::StatusOr<std::string> PackCheckpoint(const fs::path& source, const fs::path& archive,
                                           Instant watch_until) {
  struct stat info{};
  if (stat(source.c_str(), &info) != 0) {
    return errno == ENOENT ? absl::NotFoundError(kMissing) : ErrnoError("cannot read it");
  }
  const bool is_folder = S_ISDIR(info.st_mode);
  if (!is_folder && !S_ISREG(info.st_mode)) {
    return absl::InvalidArgumentError("it is not a file or a folder");
  }
  const fs::path root = RealPath(is_folder ? source : source.parent_path());
  if (root.empty()) return absl::NotFoundError(kMissing);
  const std::string name = is_folder ? "" : source.filename();
  CheckpointLister lister(root);
  COVEY_RETURN_IF_ERROR(lister.Add(name));

  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(archive, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  absl::Status packed =
      WithContext(PackArchive(root, lister.paths(), file.get(), Compression::kNone, Links::kFollow),
                  "packing it in " + archive.parent_path().native());
  if (packed.ok() && lister.may_be_shrinking()) std::this_thread::sleep_until(watch_until);
  CheckpointLister later(root);
  absl::Status same = later.Add(name);
  if (absl::IsNotFound(same)) same = absl::NotFoundError(kDeleted);
  if (same.ok()) same = lister.CheckSameAs(later);
  if (!same.ok()) packed = same;
  if (packed.ok()) return lister.warning();
  unlink(archive.c_str());
  return packed;
}

void TakeAway(const fs::path& path, const fs::path& workspace, const fs::path& directory) {
  const fs::path parent = RealPath(path.parent_path());
  const fs::path real = parent / path.filename();
  const bool is_named = path.has_filename() && path.filename() != "." && path.filename() != "..";
  if (is_named && IsWithin(parent, workspace) && !IsWithin(RealPath(directory), real)) {
    RemoveTree(real).IgnoreError();
  }
}

}  // namespace covey::worker
