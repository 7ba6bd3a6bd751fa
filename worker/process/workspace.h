// Working directories. All of it blocks.

#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "common/file.h"
#include "common/status.h"
#include "covey/v1/experiment.pb.h"

namespace covey::worker {

// An unpacked snapshot, which no trial uses: what every working directory must show.
struct Manifest {
  struct Entry {
    // "" for the top folder, else "/a/b".
    std::string path;
    mode_t mode;
    timespec modified;

    // Indexes: its folder, and the first entry after it that is not below it.
    size_t parent;
    size_t end;
  };

  // Lists `folder`, after adding to it links to what the snapshot left out, if that is on this
  // host.
  static absl::StatusOr<std::shared_ptr<const Manifest>> Build(const std::string& folder,
                                                               const v1::SnapshotOrigin& origin);

  std::string folder;

  // Each folder comes just before what it holds.
  std::vector<Entry> entries;
  absl::flat_hash_set<std::string> paths;

  // The first few left-out paths that have no link.
  std::vector<std::string> missing_paths;
};

// A private copy of a snapshot. Copying one for every trial would cost more than a short trial
// does, so it is put back as it was and used again. Destroying this leaves the folder.
class Workspace {
 public:
  // How the folder differs from the manifest.
  struct Changes {
    // The topmost paths that are new or changed, written as in the manifest.
    std::vector<std::string> written;

    // Indexes of entries to copy again, in order, and of folders to set right in place.
    std::vector<size_t> lost;
    std::vector<size_t> touched;
  };

  static absl::StatusOr<std::unique_ptr<Workspace>> Create(
      std::string path, std::shared_ptr<const Manifest> manifest);

  Workspace(std::string path, std::shared_ptr<const Manifest> manifest);

  const std::string& path() const { return path_; }
  const Manifest& manifest() const { return *manifest_; }

  // One lstat for each entry, when nothing has changed. No process may be using the folder.
  absl::StatusOr<Changes> Scan() const;

  // Whether it shows no snapshot, and nothing has been put in it. One lstat.
  bool IsStillEmpty() const;

  // Undoes the changes. After an error, the workspace must not be used again.
  absl::Status Restore(const Changes& changes);

 private:
  // Copies have old modification times, so a write shows however coarse the clock is.
  struct Stamp {
    Stamp() = default;
    explicit Stamp(const struct stat& info);
    bool operator==(const Stamp&) const = default;

    ino_t inode = 0;
    off_t size = 0;
    mode_t mode = 0;
    uid_t user = 0;
    gid_t group = 0;
    std::pair<time_t, int64_t> modified;
    std::pair<time_t, int64_t> changed;
  };

  absl::Status FindNewEntries(const std::string& folder, Changes& changes) const;
  absl::Status Copy(const Manifest::Entry& entry) const;
  absl::Status Seal(size_t index);

  const std::string path_;
  const std::shared_ptr<const Manifest> manifest_;

  // One for each entry of the manifest.
  std::vector<Stamp> stamps_;
};

}  // namespace covey::worker
