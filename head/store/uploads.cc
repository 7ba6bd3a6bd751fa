#include "head/store/uploads.h"

#include <absl/cleanup/cleanup.h>

#include "common/secrets.h"
#include "head/store/checkpoints.h"
#include "head/store/experiment_folder.h"
#include "head/store/trial_files.h"

namespace covey::head {
namespace {

absl::Status CannotCreate(const std::error_code& error, const fs::path& path) {
  return absl::ErrnoToStatus(error.value(), "cannot create " + path.native());
}

absl::Status Replace(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::remove_all(to, error);
  fs::rename(from, to, error);
  return CannotCreate(error, to);
}

// Moves what is in `from` into `to`, and follows no link.
absl::Status MergeFolders(const fs::path& from, const fs::path& to, bool is_top) {
  std::vector<std::pair<fs::path, fs::path>> pending = {{from, to}};
  for (; !pending.empty(); is_top = false) {
    const auto [source, target] = std::move(pending.back());
    pending.pop_back();
    std::error_code error;
    for (fs::directory_iterator entry(source, error), end; entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      fs::path path = target / (is_top && IsOursInTrialFolder(name) ? "own." + name : name);
      if (std::error_code ignored; fs::is_directory(entry->symlink_status(ignored)) &&
                                   fs::is_directory(fs::symlink_status(path, ignored))) {
        pending.emplace_back(entry->path(), std::move(path));
      } else {
        COVEY_RETURN_IF_ERROR(Replace(entry->path(), path));
      }
    }
    COVEY_RETURN_IF_ERROR(CannotCreate(error, target));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StoreUpload(ArchiveSource source, UploadKind kind, const fs::path& folder,
                         const fs::path& path, absl::FunctionRef<absl::Status()> still_wanted) {
  if (!LeadsDown(path) || !IsExperimentFolder(folder)) {
    return absl::NotFoundError("its experiment's folder is gone or damaged");
  }
  const fs::path staging = UploadsPath(folder) / RandomKey();
  const absl::Cleanup remove_staging = [&] {
    std::error_code ignored;
    fs::remove_all(staging, ignored);
  };
  const bool is_checkpoint = kind == UploadKind::kCheckpoint;
  COVEY_RETURN_IF_ERROR(
      UnpackArchive(source, staging, is_checkpoint ? kCheckpointLimits : kKeptFileLimits));
  if (is_checkpoint) COVEY_RETURN_IF_ERROR(SyncTree(staging));
  COVEY_RETURN_IF_ERROR(still_wanted());

  const fs::path to = folder / path;
  if (kind == UploadKind::kFilesOfCommand) return Replace(staging, to);
  if (kind == UploadKind::kFilesOfFunction) {
    COVEY_RETURN_IF_ERROR(MakeFolders(to));
    return MergeFolders(staging, to, /*is_top=*/true);
  }
  COVEY_RETURN_IF_ERROR(MakeFolders(to.parent_path()));
  std::error_code error;
  fs::rename(staging, to, error);
  // An earlier try has brought the same files, and their report may be on its way.
  if (error != std::errc::directory_not_empty && error != std::errc::file_exists) {
    COVEY_RETURN_IF_ERROR(CannotCreate(error, to));
  }
  for (fs::path above = path; !above.empty();) {
    above = above.parent_path();
    COVEY_RETURN_IF_ERROR(SyncPath(folder / above));
  }
  return absl::OkStatus();
}

}  // namespace covey::head
