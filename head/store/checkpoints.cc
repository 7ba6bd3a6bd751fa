#include "head/store/checkpoints.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/archive.h"
#include "head/store/experiment_folder.h"

namespace covey::head {
namespace {

using Placing = internal::ExperimentWrite::Placement;

// Past this, syncing the whole file system once is quicker than syncing each file.
constexpr size_t kMostSyncs = 64;

// A hidden name beside `path`, for it to have while it is not whole.
fs::path Aside(const fs::path& path, absl::string_view what) {
  return path.parent_path() / absl::StrCat(".", path.filename().native(), ".", what);
}

absl::Status FileError(const std::error_code& error, absl::string_view action,
                       const fs::path& path) {
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot ", action, " ", path.native()));
}

absl::Status LinkTree(const fs::path& from, const fs::path& to) {
  COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> paths, ListTree(from, kCheckpointLimits));
  COVEY_RETURN_IF_ERROR(MakeFolders(to));
  for (const std::string& path : paths) {
    std::error_code error;
    if (fs::is_directory(fs::symlink_status(from / path, error))) {
      fs::create_directory(to / path, from / path, error);
    } else if (linkat(AT_FDCWD, (from / path).c_str(), AT_FDCWD, (to / path).c_str(), 0) != 0) {
      fs::copy(from / path, to / path, fs::copy_options::copy_symlinks, error);
    }
    COVEY_RETURN_IF_ERROR(FileError(error, "copy", from / path));
  }
  return SyncTree(to);
}

absl::Status PlaceOne(const fs::path& folder, const Placing& placing) {
  fs::path from = folder / placing.from();
  const fs::path to = folder / placing.to();
  std::error_code error;
  if (!fs::is_directory(from, error) || from == to) return absl::OkStatus();
  COVEY_RETURN_IF_ERROR(MakeFolders(to.parent_path()));
  if (placing.copy()) {
    const fs::path copy = Aside(to, "partial");
    fs::remove_all(copy, error);
    if (absl::Status status = LinkTree(from, copy); !status.ok()) {
      fs::remove_all(copy, error);
      // Someone is deleting it just now.
      return absl::IsNotFound(status) ? absl::OkStatus() : status;
    }
    from = copy;
  }
  fs::remove_all(to, error);
  fs::rename(from, to, error);
  return FileError(error, "create", to);
}

}  // namespace

absl::Status SyncTree(const fs::path& folder) {
  COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> paths, ListTree(folder, kCheckpointLimits));
  if (paths.size() > kMostSyncs) {
    COVEY_ASSIGN_OR_RETURN(const Fd fd, OpenFile(folder, O_RDONLY));
    return syncfs(fd.get()) == 0 ? absl::OkStatus() : ErrnoError("cannot sync " + folder.native());
  }
  for (const std::string& path : paths) {
    if (std::error_code ignored; fs::is_symlink(folder / path, ignored)) continue;
    COVEY_RETURN_IF_ERROR(SyncPath(folder / path));
  }
  return SyncPath(folder);
}

absl::Status PlaceCheckpoints(const fs::path& folder, const internal::ExperimentWrite& write) {
  std::set<fs::path> changed;
  for (const Placing& placing : write.placements()) {
    if (!LeadsDown(placing.from()) || !LeadsDown(placing.to())) {
      return absl::DataLossError("a checkpoint's path leads out of the experiment's folder");
    }
    COVEY_RETURN_IF_ERROR(PlaceOne(folder, placing));
    // Any of the folders above it may be new. One that was moved by an earlier try is synced too.
    for (fs::path path = placing.to(); !path.empty();) {
      path = path.parent_path();
      changed.insert(folder / path);
    }
  }
  for (const fs::path& path : changed) {
    if (absl::Status status = SyncPath(path); !absl::IsNotFound(status)) {
      COVEY_RETURN_IF_ERROR(status);
    }
  }
  return absl::OkStatus();
}

Pruner::~Pruner() { End(Phase::kQuitting); }

void Pruner::Finish() { End(Phase::kFinishing); }

void Pruner::End(Phase phase) {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    phase_ = phase;
  }
  changed_.notify_one();
  thread_.join();
}

void Pruner::OnCommit(const internal::ExperimentWrite& write) {
  if (write.placements().empty() && write.removals().empty()) return;
  {
    const std::lock_guard lock(mutex_);
    ++commits_;
    for (const std::string& path : write.removals()) {
      if (LeadsDown(path)) removals_.emplace(path, commits_);
    }
  }
  changed_.notify_one();
  if (!thread_.joinable()) thread_ = std::thread([this] { Serve(); });
}

void Pruner::Spare(const std::string& path) {
  const std::lock_guard lock(mutex_);
  removals_.erase(path);
}

void Pruner::Serve() {
  std::unique_lock lock(mutex_);
  for (uint64_t seen = 0;;) {
    changed_.wait(lock, [&] { return commits_ > seen || phase_ != Phase::kRunning; });
    if (commits_ == seen || phase_ == Phase::kQuitting) return;
    seen = commits_;
    lock.unlock();
    const absl::Status synced = SyncPath(wal_path_);
    lock.lock();
    // If it failed, the removals wait for the next.
    if (synced.ok()) RemoveUpTo(seen, lock);
  }
}

void Pruner::RemoveUpTo(uint64_t commit, std::unique_lock<std::mutex>& lock) {
  for (auto next = removals_.begin(); next != removals_.end() && phase_ != Phase::kQuitting;) {
    if (next->second > commit) {
      ++next;
      continue;
    }
    const std::string name = std::move(removals_.extract(next).key());
    const fs::path path = folder_ / name;
    const fs::path doomed = Aside(path, "removed");
    // Under the lock, so that its path is free before Spare returns. If it is not there, a head
    // that was killed may have come this far with it.
    std::error_code error;
    fs::rename(path, doomed, error);
    lock.unlock();
    if (!error || error == std::errc::no_such_file_or_directory) fs::remove_all(doomed, error);
    if (error) spdlog::warn("cannot delete {}: {}", path.native(), error.message());
    lock.lock();
    next = removals_.upper_bound(name);
  }
}

}  // namespace covey::head
