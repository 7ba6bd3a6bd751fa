// The check of what sets an experiment that runs a function apart from one that runs a command.

#pragma once

#include "covey/v1/experiment.pb.h"
#include "head/spec/problems.h"

namespace covey::head {

// Checks `function` and `children`, and refuses the settings that are for the other kind.
void CheckFunction(const v1::Experiment& experiment, Problems& problems);

// Fills in the function's names, from the seed, and gives the bundles standard names.
void CompleteFunction(v1::Experiment& experiment);

// Whether ClientRole.prepares is set or implied.
bool ClientPrepares(const v1::Experiment& experiment);

}  // namespace covey::head
