// How a resume may change an experiment.

#pragma once

#include <vector>

#include "common/status.h"
#include "covey/v1/experiments.pb.h"

namespace covey::head {

struct Amended {
  // As from CompleteExperiment. `trials` counts those that exist too.
  v1::Experiment experiment;

  // Its search starts again from position 0. A grid then skips the points that trials have.
  bool has_new_space = false;
};

// Applies the `trials` and the `experiment` of `request` to `stored`, whose trials so far have
// `points`. The name stays, and so do the seed, unless another is given, and a function's key
// prefix. INVALID_ARGUMENT says what cannot be changed, or is wrong.
absl::StatusOr<Amended> Amend(const v1::Experiment& stored, const v1::ResumeRequest& request,
                              const std::vector<const v1::Point*>& points);

}  // namespace covey::head
