// What goes into a checkpoint. All of it blocks.

#pragma once

#include <string>

#include "common/clock.h"
#include "common/file.h"
#include "common/status.h"

namespace covey::worker {

// Packs what the folder `source` holds, or the file `source` under its own name, as the file
// `archive`. Returns a warning if something was left out. NOT_FOUND if `source` is missing, or if
// any of it is deleted meanwhile, and ABORTED if it changes in another way.
//
// A deletion may have begun earlier, and be held up. So if the last thing that happened to a folder
// was a removal, it is looked at again once `watch_until` has come.
//
// A link would lead nowhere on another node, so what it leads to is packed in its place: any file,
// but a folder only if that lies within `source` and does not hold the link. Other links, and
// sockets, pipes and devices, are left out.
absl::StatusOr<std::string> PackCheckpoint(const fs::path& source, const fs::path& archive,
                                           Instant watch_until);

// Removes `path` if it really lies within `workspace` and does not hold `directory`, where the
// program started. All else may be the user's own. It follows no link at the end of `path`.
void TakeAway(const fs::path& path, const fs::path& workspace, const fs::path& directory);

}  // namespace covey::worker
