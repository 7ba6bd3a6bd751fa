// Metrics as losses, of which lower is always better.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "covey/v1/experiment.pb.h"
#include "covey/v1/trial.pb.h"

namespace covey::head {

// The experiment's, with the one that ranks trials first. None if it has none.
std::vector<v1::Objective> ObjectivesOf(const v1::Experiment& experiment);

// The metrics that the experiment ranks, searches or schedules by.
std::vector<std::string> JudgedMetrics(const v1::Experiment& experiment);

// NaN for a value that is missing or not finite.
double LossOf(const v1::Objective& objective, std::optional<double> value);

// One for each objective. If one is NaN, all are.
std::vector<double> LossesOf(const std::vector<v1::Objective>& objectives, const v1::Trial& trial);

}  // namespace covey::head
