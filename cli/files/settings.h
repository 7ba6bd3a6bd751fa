// The keys of a Covey file, and the flags that stand for them.

#pragma once

#include <string>

#include "cli/files/draft.h"
#include "cli/files/load.h"
#include "cli/files/yaml.h"
#include "common/resources.h"

namespace covey::cli {

// Adds to what each trial of `experiment` holds, or reports why that cannot be.
void SetResource(Draft& draft, Place place, const std::string& name, double amount,
                 v1::Experiment& experiment);

// A map written as for "resources", in a draft whose experiment is of no use.
ResourceMap ReadResourceMap(Draft& draft, const Node& resources);

void ReadCoveyFile(Draft& draft, const Node& document);

// The options and the command in `flags`, which replace what the draft has.
void ReadSettingFlags(Draft& draft, const RunFlags& flags);

}  // namespace covey::cli
