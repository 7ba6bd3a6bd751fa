#pragma once

#include <string>

#include <absl/container/flat_hash_set.h>

#include "common/file.h"

namespace covey::cli {

// The paths below `folder`, which is canonical, that git ignores: relative to it, and with a folder
// standing for all that it holds. Empty if git is not installed.
//
// Where the folder is in no repository, or in one that ignores all of it, its own .gitignore files
// decide, if it has one at the top.
absl::flat_hash_set<std::string> GitIgnoredPaths(const fs::path& folder);

}  // namespace covey::cli
