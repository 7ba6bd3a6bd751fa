#pragma once

#include "covey/v1/experiment.pb.h"
#include "head/spec/placeholders.h"
#include "head/spec/problems.h"

namespace covey::head {

// Checks `command` and `command_cases`: their form, their use of the parameters, and that Linux can
// start them at every point.
void CheckCommands(const v1::Experiment& experiment, const Slots& slots, Problems& problems);

}  // namespace covey::head
