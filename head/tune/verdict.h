// What an attempt's output and exit mean for its trial.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "covey/internal/lease.pb.h"
#include "covey/v1/experiment.pb.h"
#include "covey/v1/trial.pb.h"

namespace covey::head {

// For a strict function: the error of a report that lacks one of the `judged` metrics or the clock.
std::optional<v1::TrialError> CheckReport(const v1::Experiment& experiment,
                                          const std::vector<std::string>& judged,
                                          const v1::Report& report);

// The error of an attempt that ran to an end of its own (it finished, timed out or could not
// start), or nothing if it succeeded. The log's path is not set.
std::optional<v1::TrialError> Judge(const v1::Experiment& experiment, const v1::Trial& trial,
                                    const internal::Exit& exit);

}  // namespace covey::head
