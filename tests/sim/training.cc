#include "tests/sim/training.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>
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
    EXPECT_EQ(model.step, trial.brief().step());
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

std::vector<int64_t> Steps(const SimCluster& cluster, const std::string& name) {
  std::vector<int64_t> steps;
  for (const v1::Trial& trial : cluster.Trials(name)) steps.push_back(trial.step());
  return steps;
}

void ExpectOwnWeights(const SimCluster& cluster, const std::string& name) {
  for (const v1::Trial& trial : cluster.Trials(name)) {
    for (const v1::Report& report : cluster.Reports(name, trial.id())) {
      ASSERT_EQ(FindMetric(report, "y"), report.step() * XOf(trial.parameters()))
          << trial.DebugString();
    }
  }
}

void ExpectTrueCheckpoints(const SimCluster& cluster, const std::string& name) {
  for (const v1::Trial& trial : cluster.Trials(name)) {
    if (!trial.has_checkpoint()) continue;
    const Model saved = Model::Load(cluster.Checkpoints(name).at(trial.checkpoint().checkpoint()));
    EXPECT_EQ(saved.step, trial.checkpoint().step()) << trial.DebugString();
    EXPECT_EQ(saved.weight, FindMetric(trial.checkpoint(), "y")) << trial.DebugString();
  }
}

void RestartHead(SimCluster& cluster, Duration away) {
  cluster.KillHead();
  cluster.RunFor(away);
  cluster.StartHead();
}

void ExpectSuccess(SimCluster& cluster) {
  cluster.RunToEnd("sweep");
  const v1::ExperimentStatus status = cluster.Status("sweep");
  EXPECT_EQ(status.state(), v1::ExperimentStatus::SUCCEEDED) << status.DebugString();
  EXPECT_EQ(status.counts().paused() + status.counts().pending() + status.counts().running(), 0);
  ExpectTrueCheckpoints(cluster, "sweep");
  cluster.RunFor(30s);
  EXPECT_EQ(cluster.Available(), cluster.Total());
  cluster.KillDrivers(0);
  cluster.RunFor(30s);
  EXPECT_EQ(cluster.Processes(), 0);
  EXPECT_EQ(cluster.Leftovers(), "");
}

void Upset(SimCluster& cluster, int& nodes, std::mt19937& random) {
  const int node = 1 + static_cast<int>(random() % (nodes - 1));
  const unsigned choice = random() % 13;
  if (choice < 2) {
    choice == 0 ? cluster.KillNode(node) : cluster.DrainNode(node);
    nodes = cluster.AddNode({{"CPU", 2}}) + 1;
  } else if (choice == 2) {
    cluster.BreakLink(node);
  } else if (choice == 3) {
    cluster.KillExecutor(node, random());
  } else if (choice == 4) {
    cluster.CutHeadsPower();
  } else if (choice == 5) {
    cluster.FreezeNode(node, random() % 2 == 0);
  } else if (!cluster.head_is_up()) {
    cluster.StartHead();
  } else if (choice < 8) {
    cluster.KillHeadAfterWrites(static_cast<int>(random() % 10));
  } else if (choice == 8) {
    cluster.Stop("sweep", random() % 2 == 0);
  }
}

void Heal(SimCluster& cluster, int nodes) {
  cluster.to_head = nullptr;
  cluster.to_worker = nullptr;
  for (int node = 0; node < nodes; ++node) cluster.FreezeNode(node, false);
  RestartHead(cluster);
  cluster.RunToEnd("sweep");
}

}  // namespace covey::sim
