// The one place that decides whether an experiment is sound, and what its defaults are. The head
// applies it to every submission; the command line applies it first, to name the file's line.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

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
// `placement_timeout`: name, search (lower case, and never "auto"), resources (with standard
// names), grace, log_limit and seed. Repeated values and points are dropped, and each point has
// its values in the order of the parameters. `trials` is the number that will really run. It is
// absent, and `endless` is set, only if the search has no end or is a grid too large to count.
// Applying it twice changes nothing.
v1::Experiment CompleteExperiment(v1::Experiment experiment, uint64_t default_seed);

}  // namespace covey::head
