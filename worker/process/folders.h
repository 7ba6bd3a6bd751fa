// Folders in which trials may have left anything. All of it blocks.

#pragma once

#include <string>
#include <vector>

#include "common/file.h"
#include "common/status.h"

namespace covey::worker {

// The names in a folder, in no order. `path` is relative to the folder `at`, or AT_FDCWD, and must
// not itself be a link.
absl::StatusOr<std::vector<std::string>> ListFolder(int at, const std::string& path);

// Removes `path` and all below it, however deep or read-only, or as much as it can. It follows no
// link and enters no mounted file system. A path that is not there is no error.
absl::Status RemoveTree(const std::string& path);

// The folder of one worker, among those of others. A lock beside it shows that it is in use.
class WorkFolder {
 public:
  static absl::StatusOr<WorkFolder> Create(const fs::path& work_root);

  // Absolute.
  const fs::path& path() const { return path_; }

  // A forked process that keeps this open holds the lock too.
  int lock() const { return lock_.get(); }

  void Remove() const;

  // Removes the folders beside this one whose workers were on this host, and are dead.
  void RemoveAbandoned() const;

 private:
  WorkFolder(fs::path path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  static absl::StatusOr<WorkFolder> Lock(const fs::path& path);

  fs::path path_;
  Fd lock_;
};

}  // namespace covey::worker
