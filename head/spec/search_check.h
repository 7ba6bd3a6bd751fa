// The check of an experiment's `search`, `search_options` and `more_objectives`, and the defaults
// of its search.

#pragma once

#include "covey/v1/experiment.pb.h"
#include "head/spec/problems.h"

namespace covey::head {

// After CheckParameters. It leaves the settings within Brackets and Generations alone.
void CheckSearch(const v1::Experiment& experiment, Problems& problems);

// For an experiment that has no error, and has its seed. Drops repeated values and points, puts the
// values of each point in order, and draws those that it leaves out. Then settles `search`,
// `trials` and `endless`, with a notice where the outcome could surprise.
void CompleteSearch(v1::Experiment& experiment, Problems& problems);

}  // namespace covey::head
