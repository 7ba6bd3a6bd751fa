#pragma once

#include <string>

#include "covey/v1/trial.pb.h"

namespace covey::head {

// The answers of covey.v1.Experiments.Why.
std::string WhyExperiment(const v1::ExperimentStatus& status);

// `trial` is null if the experiment has no trial of that id yet.
std::string WhyTrial(const v1::ExperimentStatus& status, int64_t id, const v1::Trial* trial);

}  // namespace covey::head
