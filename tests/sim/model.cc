#include "tests/sim/model.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/check.h"
#include "common/report.h"

namespace covey::sim {

Model Model::Load(const std::string& checkpoint) {
  static const LazyRE2 kSaved = {R"(/(\d+)_(\d+))"};
  Model model;
  COVEY_CHECK(checkpoint.empty() ||
              RE2::FullMatch(checkpoint, *kSaved, &model.step, &model.weight));
  return model;
}

std::string Model::Save() const { return absl::StrCat("/", step, "_", weight); }

SimWorker::Program TrainingCommand(int64_t steps, bool saves) {
  return [=](const Started& trial) {
    Script script;
    for (Model model = Model::Load(trial.checkpoint); model.step < steps;) {
      model = {model.step + 1, model.weight + std::stoll(trial.x)};
      script.lines.push_back(absl::StrCat("y=", model.weight));
      if (saves) absl::StrAppend(&script.lines.back(), " covey-checkpoint=", model.Save());
    }
    script.runs_for = 1s * std::ssize(script.lines);
    return script;
  };
}

Body TrainingFunction(int64_t steps, bool saves) {
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  return [=](SimProcess& trial, std::vector<Datum> /*inputs*/) -> Routine {
    Model model = Model::Load(trial.brief().checkpoint());
    COVEY_CHECK(model.step == trial.brief().step());
    for (bool goes_on = true; goes_on && model.step < steps;) {
      co_await trial.Sleep(1s);
      ++model.step;
      model.weight += XOf(trial.brief().parameters());
      SimProcess::Step<bool> report = trial.Report(model.weight, saves ? model.Save() : "");
      goes_on = co_await report;
    }
    co_return Datum();
  };
}

int64_t XOf(const v1::Point& point) { return point.values(0).value().integer(); }

void CheckOwnWeights(const SimCluster& cluster, const std::string& name) {
  for (const v1::Trial& trial : cluster.Trials(name)) {
    for (const v1::Report& report : cluster.Reports(name, trial.id())) {
      if (FindMetric(report, "y") == report.step() * XOf(trial.parameters())) continue;
      Crash("a trial has reported another's weight: " + trial.DebugString());
    }
  }
}

void CheckTrueCheckpoints(const SimCluster& cluster, const std::string& name) {
  for (const v1::Trial& trial : cluster.Trials(name)) {
    if (!trial.has_checkpoint()) continue;
    const v1::Report& report = trial.checkpoint();
    const Model saved = Model::Load(cluster.Checkpoints(name).at(report.checkpoint()));
    if (saved.step == report.step() && saved.weight == FindMetric(report, "y")) continue;
    Crash("a checkpoint does not hold what was reported: " + trial.DebugString());
  }
}

}  // namespace covey::sim
