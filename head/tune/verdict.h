// What an attempt's output and exit mean for its trial.

#pragma once

#include <optional>

#include "covey/internal/lease.pb.h"
#include "covey/v1/trial.pb.h"

namespace covey::head {

// Folds one report into the values that count.
void ApplyReport(const v1::MetricRules& rules, const internal::MetricReport& report,
                 v1::Trial& trial);

// Drops the metrics that the experiment did not ask for.
void KeepDeclaredMetrics(const v1::Experiment& experiment, v1::Trial& trial);

// The error of an attempt that ran to an end of its own (it finished, timed out or could not
// start), or nothing if it succeeded. The log's path is not set.
std::optional<v1::TrialError> Judge(const v1::Experiment& experiment, const v1::Trial& trial,
                                    const internal::Exit& exit);

}  // namespace covey::head
