#pragma once

#include <string>
#include <vector>

#include "common/file.h"
#include "common/status.h"
#include "covey/v1/experiment.pb.h"

namespace covey::cli {

struct SnapshotRules {
  fs::path folder;

  // Paths or glob patterns, relative to `folder`. A folder stands for all that it holds.
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  // COVEY_HOME, which is never packed.
  fs::path home;
};

// Packs the folder, less hidden folders, what git ignores and `exclude`, unless `include` names
// them. INVALID_ARGUMENT, quickly and with the largest parts named, if that is past the limit.
absl::StatusOr<v1::Snapshot> TakeSnapshot(const SnapshotRules& rules);

}  // namespace covey::cli
