// The check of an experiment's `parameters` and `points`.

#pragma once

#include <string>

#include "covey/v1/experiment.pb.h"
#include "head/spec/placeholders.h"
#include "head/spec/problems.h"

namespace covey::head {

// Whether the parameters' names are sound, as Slots requires.
bool CheckParameterNames(const v1::Experiment& experiment, Problems& problems);

// The values or the range of one parameter, which is at `field`.
void CheckDimension(const v1::Parameter& parameter, const std::string& field, Problems& problems);

void CheckParameters(const v1::Experiment& experiment, Problems& problems);

// After CheckParameters.
void CheckPoints(const v1::Experiment& experiment, const Slots& slots, Problems& problems);

// `point`, which sets only parameters and none twice, with its values in the order of the
// parameters.
v1::Point InOrder(const v1::Point& point, const Slots& slots);

}  // namespace covey::head
