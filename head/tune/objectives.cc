#include "head/tune/objectives.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/value.h"

namespace covey::head {

constexpr double kNoLoss = std::numeric_limits<double>::quiet_NaN();

std::vector<v1::Objective> ObjectivesOf(const v1::Experiment& experiment) {
  if (ObjectiveMetric(experiment.objective()).empty()) return {};
  std::vector<v1::Objective> objectives = {experiment.objective()};
  objectives.insert(objectives.end(), experiment.more_objectives().begin(),
                    experiment.more_objectives().end());
  return objectives;
}

std::vector<std::string> JudgedMetrics(const v1::Experiment& experiment) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  };
  for (const v1::Objective& objective : ObjectivesOf(experiment)) add(ObjectiveMetric(objective));
  add(ObjectiveMetric(experiment.scheduler().objective()));
  return names;
}

double LossOf(const v1::Objective& objective, std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return kNoLoss;
  return objective.has_maximize() ? -*value : *value;
}

std::vector<double> LossesOf(const std::vector<v1::Objective>& objectives, const v1::Trial& trial) {
  std::vector<double> losses;
  for (const v1::Objective& objective : objectives) {
    const auto found = trial.metrics().find(ObjectiveMetric(objective));
    losses.push_back(found == trial.metrics().end() ? kNoLoss : LossOf(objective, found->second));
    if (!std::isnan(losses.back())) continue;
    losses.assign(objectives.size(), kNoLoss);
    break;
  }
  return losses;
}

}  // namespace covey::head
