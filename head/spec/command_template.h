#pragma once

#include <cstdint>

#include "covey/internal/lease.pb.h"
#include "covey/v1/experiment.pb.h"

namespace covey::head {

// Turns points into programs to start.
class CommandTemplate {
 public:
  // `experiment` must have come from CompleteExperiment. It is not kept.
  explicit CommandTemplate(const v1::Experiment& experiment);

  // The environment has COVEY_EXPERIMENT, COVEY_TRIAL, COVEY_ATTEMPT and COVEY_PARAMETERS (as
  // JSON), and then the command's own.
  internal::Program Render(const v1::Point& point, int64_t trial, int attempt) const;
};

}  // namespace covey::head
