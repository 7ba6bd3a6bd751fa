// The keys of a Covey file that choose points, stop trials and keep checkpoints.

#pragma once

#include "cli/files/draft.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// Each takes a name, a map of "name" and settings, or a flag such as "tpe,candidates=8", and
// replaces what the draft has.
void ReadSearch(Draft& draft, const Node& node);
void ReadEarlyStopping(Draft& draft, const Node& node);

// A member of `stop`.
void ReadStopRule(Draft& draft, const Node& member);

void ReadCheckpoints(Draft& draft, const Node& node);

}  // namespace covey::cli
