// How the grid that a user has written relates to one that has run.

#pragma once

#include <cstdint>

#include "covey/v1/experiment.pb.h"

namespace covey::cli {

// Whether it is a grid that is not cut short. It must be sound, and may have its defaults or not.
bool RunsWholeGrid(const v1::Experiment& experiment);

// How many points `wider` adds, if both run their whole grids with the same program and aim, and it
// has all the points of `stored`. Otherwise 0.
int64_t CountAddedPoints(const v1::Experiment& stored, const v1::Experiment& wider);

}  // namespace covey::cli
