// The one place that decides whether an experiment is sound, and what its defaults are. The head
// applies it to every submission; the command line applies it first, to name the file's line.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/status.h"
#include "covey/v1/experiment.pb.h"

namespace covey::head {

struct Problem {
  // A path of Protobuf field names, such as "parameters[1].range.step" or "command.args[3]".
  std::string field;

  // Complete without the path: `parameter "depth" has a step of 0; use a step above 0`.
  std::string message;

  // A notice tells the user something. It does not stop the experiment.
  bool notice = false;
};

// Everything that is wrong with `experiment` or worth a notice, up to 20 of each. Its time grows no
// faster than the experiment's size.
std::vector<Problem> CheckExperiment(const v1::Experiment& experiment);

// `experiment`, which has no problem but notices, with every default filled in but that of
// `placement_timeout`: name, resources (with standard names), grace, log_limit, seed, the
// function's names, what the client's role implies, the search as by CompleteSearch, and the
// scheduler as by CompleteScheduler. `children` and `scheduler` are absent if they are empty.
// Applying it twice changes nothing.
v1::Experiment CompleteExperiment(v1::Experiment experiment, uint64_t default_seed);

// Whether a client may give `point` to a trial of `experiment`, which came from CompleteExperiment.
// Its values may lie outside the space.
absl::Status CheckPreparedPoint(const v1::Experiment& experiment, const v1::Point& point);

}  // namespace covey::head
