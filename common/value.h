// Parameter values as text.

#pragma once

#include <string>

#include "covey/v1/experiment.pb.h"

namespace covey {

// What a program gets: the spelling if there is one, else "rbf", "3", "0.3", "1.0" or "true".
std::string ValueText(const v1::Value& value);

// As JSON, with numbers as numbers.
std::string ValueJson(const v1::Value& value);

// {"c": 0.3, "kernel": "rbf"}
std::string PointJson(const v1::Point& point);

// The metric that `objective` names. Empty if there is no objective.
const std::string& ObjectiveMetric(const v1::Objective& objective);

}  // namespace covey
