// A Katib experiment's `metricsCollectorSpec`.

#pragma once

#include "cli/files/draft.h"
#include "cli/files/path_map.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// `node` may be null. The draft must have the names of its metrics, which were declared at
// `objective`. Gives `paths` the metrics file, if there is one.
void ReadKatibCollector(Draft& draft, const Node* node, Place objective, PathMap& paths);

}  // namespace covey::cli
