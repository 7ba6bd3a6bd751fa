#pragma once

#include <functional>
#include <set>

#include "common/thread_pool.h"
#include "head/objects/object_directory.h"
#include "head/store/blob_folder.h"

namespace covey::head {

// Keeps the head's folder of blobs in step with its object directory: a file is in place before the
// directory hears of it, and goes only once the directory has let it go. Used on one loop.
class KeptBlobs {
 public:
  // `change` gives the directory, for one event.
  KeptBlobs(const fs::path& state_dir, std::function<ObjectDirectory&()> change)
      : folder_(state_dir), change_(std::move(change)) {}

  const BlobFolder& folder() const { return folder_; }

  // Drops files that have no record, and records that have no file. Call it first; it blocks.
  absl::Status Recover();

  // Gives the directory a file from BlobFolder::Stage, if it still wants it.
  absl::Status Add(ObjectId object, BlobId blob, const fs::path& staged);

  // Does nothing if the blob is wanted again.
  void Remove(BlobId blob);

 private:
  const BlobFolder folder_;
  const std::function<ObjectDirectory&()> change_;

  // One thread, so that no removal overtakes a later file of the same name.
  ThreadPool disk_{1};
  std::multiset<BlobId> arriving_;
};

}  // namespace covey::head
