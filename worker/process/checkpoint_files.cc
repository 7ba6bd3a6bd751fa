#include "worker/process/checkpoint_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <vector>

#include <absl/strings/str_cat.h>

#include "common/archive.h"
#include "common/text.h"
#include "worker/process/folders.h"

namespace covey::worker {
namespace {

constexpr absl::string_view kMissing = "there is no such file or folder";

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

  absl::Status AddFile(const std::string& name) { return Visit({.real = root_}, name); }

  absl::Status AddAll() {
    for (folders_.push_back({.real = root_}); !folders_.empty(); folders_.pop_front()) {
      const Folder& folder = folders_.front();
      COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                             ListFolder(AT_FDCWD, folder.real));
      for (const std::string& name : names) COVEY_RETURN_IF_ERROR(Visit(folder, name));
    }
    return absl::OkStatus();
  }

  const std::vector<std::string>& paths() const { return paths_; }
  const std::string& warning() const { return warning_; }

 private:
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
  int64_t bytes_ = 0;
  std::string warning_;
};

}  // namespace

absl::StatusOr<std::string> PackCheckpoint(const fs::path& source, const fs::path& archive) {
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
  CheckpointLister lister(root);
  COVEY_RETURN_IF_ERROR(is_folder ? lister.AddAll() : lister.AddFile(source.filename()));

  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(archive, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  absl::Status packed =
      PackArchive(root, lister.paths(), file.get(), Compression::kNone, Links::kFollow);
  // What was listed while its program was deleting it is only a part of a checkpoint.
  const auto is_gone = [&](const std::string& path) {
    return access((root / path).c_str(), F_OK) != 0;
  };
  if (is_gone("") || std::ranges::any_of(lister.paths(), is_gone)) {
    packed = absl::NotFoundError("files were deleted from it while it was being saved");
  }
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
