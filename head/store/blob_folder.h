#pragma once

#include <set>

#include <absl/functional/function_ref.h>

#include "common/file.h"
#include "common/object_id.h"

namespace covey::head {

// The blobs that a head keeps, one to a file. A file that has a blob's name is whole and synced.
// All of it blocks, on any thread.
class BlobFolder {
 public:
  // The folder is made when it is first needed.
  explicit BlobFolder(const fs::path& state_dir) : path_(state_dir / "head.blobs") {}

  // Removes all but the blobs that are `wanted`, and returns those. Call it before any Stage.
  absl::StatusOr<std::set<BlobId>> Sweep(absl::FunctionRef<bool(BlobId)> wanted) const;

  // Writes `size` bytes, as `next` gives them, to a file for Place. An error leaves none.
  absl::StatusOr<fs::path> Stage(uint64_t size,
                                 absl::FunctionRef<absl::StatusOr<absl::string_view>()> next) const;

  // Makes a staged file the blob's, or else removes it.
  absl::Status Place(const fs::path& staged, BlobId blob) const;

  absl::StatusOr<Fd> Open(BlobId blob) const;

  // What cannot be removed is left to the next Sweep.
  void Remove(BlobId blob) const;

 private:
  const fs::path path_;
};

}  // namespace covey::head
