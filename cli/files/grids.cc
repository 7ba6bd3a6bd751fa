#include "cli/files/grids.h"

#include <optional>
#include <utility>

#include <google/protobuf/util/message_differencer.h>

#include "head/search/grid.h"
#include "head/spec/experiment_check.h"

namespace covey::cli {
namespace {

// `experiment` with its defaults and the size of its grid for `trials`, if it runs all of that.
std::optional<v1::Experiment> AsWholeGrid(v1::Experiment experiment) {
  const int64_t most = experiment.has_trials() ? experiment.trials() : head::Grid::kCountless;
  experiment.clear_trials();
  v1::Experiment whole = head::CompleteExperiment(std::move(experiment), /*default_seed=*/0);
  if (whole.search() != "grid" || !whole.has_trials() || most < whole.trials()) {
    return std::nullopt;
  }
  return whole;
}

// All that decides what a trial at a given point would report, as far as a description does.
v1::Experiment WhatATrialDoes(const v1::Experiment& experiment) {
  v1::Experiment part;
  *part.mutable_command() = experiment.command();
  *part.mutable_command_cases() = experiment.command_cases();
  *part.mutable_points() = experiment.points();
  *part.mutable_objective() = experiment.objective();
  *part.mutable_more_objectives() = experiment.more_objectives();
  *part.mutable_metrics() = experiment.metrics();
  *part.mutable_scheduler() = experiment.scheduler();
  *part.mutable_stop_at() = experiment.stop_at();
  return part;
}

}  // namespace

bool RunsWholeGrid(const v1::Experiment& experiment) { return AsWholeGrid(experiment).has_value(); }

int64_t CountAddedPoints(const v1::Experiment& stored, const v1::Experiment& wider) {
  const std::optional<v1::Experiment> before = AsWholeGrid(stored);
  const std::optional<v1::Experiment> after = AsWholeGrid(wider);
  if (!before || !after || after->trials() <= before->trials() ||
      before->parameters_size() != after->parameters_size() ||
      !google::protobuf::util::MessageDifferencer::Equals(WhatATrialDoes(*before),
                                                          WhatATrialDoes(*after))) {
    return 0;
  }
  const std::optional<head::Grid> grid = head::Grid::Of(before->parameters());
  if (!grid) return 0;
  const head::Space space(after->parameters());
  for (int64_t i = 0; i < grid->size(); ++i) {
    if (!space.Contains(grid->At(i))) return 0;
  }
  return after->trials() - before->trials();
}

}  // namespace covey::cli
