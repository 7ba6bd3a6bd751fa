#pragma once

#include <string>
#include <vector>

#include "common/archive.h"

namespace covey::worker {

// Which of the files that a trial wrote go to the head.
struct KeptFiles {
  // For PackArchive. Empty if there would be nothing but folders.
  std::vector<std::string> paths;

  // If some could not be kept: which, and why, for the user.
  std::string warning;
};

// Takes what fits within `limits` of the paths `written` ("/a/b") below `root`, and of all that
// they hold, making it readable if it is not. Passes over __pycache__, sockets, pipes and devices,
// and follows no link. Blocks.
KeptFiles ChooseKeptFiles(const std::string& root, const std::vector<std::string>& written,
                          ArchiveLimits limits);

}  // namespace covey::worker
