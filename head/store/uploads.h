// Takes in what workers send for an experiment's folder. All of it blocks, and is safe to repeat.

#pragma once

#include "common/archive.h"

namespace covey::head {

enum class UploadKind {
  // It is synced, and then appears all at once.
  kCheckpoint,
  // They appear all at once, in place of those of an earlier try.
  kFilesOfCommand,
  // They join what is in the trial's folder. One with a name that Covey uses there, such as
  // result.json or checkpoint_000000, gets "own." in front.
  kFilesOfFunction,
};

// Unpacks an archive to `path`, which is relative to the experiment's `folder`. `still_wanted` is
// asked once it has all arrived, and its error leaves the folder as it was.
absl::Status StoreUpload(ArchiveSource source, UploadKind kind, const fs::path& folder,
                         const fs::path& path, absl::FunctionRef<absl::Status()> still_wanted);

}  // namespace covey::head
