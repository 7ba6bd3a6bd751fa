// The check of all that gives trials their time in stages: the scheduler, and the two searches
// whose stages are trials of their own, "brackets" and "generations".

#pragma once

#include "covey/v1/experiment.pb.h"
#include "head/spec/placeholders.h"
#include "head/spec/problems.h"

namespace covey::head {

void CheckScheduler(const v1::Experiment& experiment, const Slots& slots, Problems& problems);

// Fills in the clock, the objective and every default. A mutation is left with neither values nor a
// range only if the client prepares.
void CompleteScheduler(v1::Experiment& experiment);

// The same for the settings of the two searches. CompleteStages comes before CompleteSearch.
void CheckStages(const v1::Experiment& experiment, const Slots& slots, Problems& problems);
void CompleteStages(v1::Experiment& experiment, Problems& problems);

}  // namespace covey::head
