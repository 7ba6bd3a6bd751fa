// Searches that learn, schedulers and checkpoints, for commands and for functions.

#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "tests/sim/stories/training.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::SizeIs;

// These stories hold for both kinds of trial. The parameter says whether it is a function.
class Tuning : public testing::TestWithParam<bool> {
 protected:
  void Train(SimCluster& cluster, int points, const std::string& more, int64_t steps,
             bool saves = true) {
    body_ = TrainingFunction(steps, saves);
    cluster.program = TrainingCommand(steps, saves);
    GetParam() ? cluster.SubmitFunction("sweep", points, more, body_)
               : cluster.Submit("sweep", points, more);
  }

  void Resume(SimCluster& cluster) {
    GetParam() ? cluster.ResumeFunction("sweep", body_) : cluster.Resume("sweep");
  }

 private:
  Body body_;
};

INSTANTIATE_TEST_SUITE_P(, Tuning, testing::Bool(),
                         [](const auto& kind) { return kind.param ? "Function" : "Command"; });

TEST_P(Tuning, AnInterruptedSearchRepeatsNoPointAndKeepsItsRungs) {
  SimCluster cluster({.cpus = 1});
  Train(cluster, 1000, R"(search: "tpe" trials: 30 seed: 7 scheduler { asha {} })", 6);
  for (int i = 0; i < 12; ++i) {
    cluster.RunFor(2300ms);
    RestartHead(cluster);
    if (i % 4 != 3) continue;
    cluster.Stop("sweep");
    cluster.RunToEnd("sweep");
    EXPECT_EQ(cluster.Status("sweep").state(), v1::ExperimentStatus::STOPPED);
    Resume(cluster);
  }
  ExpectSuccess(cluster);
  CheckOwnWeights(cluster, "sweep");

  // In one slot, the first rung holds the x of every earlier trial.
  std::set<int64_t, std::greater<>> rung;
  for (const v1::Trial& trial : cluster.Trials("sweep")) {
    const int64_t x = XOf(trial.parameters());
    if (!rung.empty()) {
      const double place = static_cast<double>(rung.size() - 1) / 4;
      const double cutoff =
          std::lerp(*std::next(rung.begin(), std::floor(place)),
                    *std::next(rung.begin(), std::ceil(place)), place - std::floor(place));
      EXPECT_EQ(trial.reason().starts_with("was stopped at step 1,"), x < cutoff) << trial.id();
    }
    EXPECT_TRUE(rung.insert(x).second) << x;
  }
  EXPECT_THAT(rung, SizeIs(30));
  EXPECT_EQ(XOf(cluster.Status("sweep").best().parameters()), *rung.begin());
}

TEST_P(Tuning, HyperBandResumesTheBestFromTheirCheckpoints) {
  for (const double cpus : {1, 4, 32}) {
    SimCluster cluster({.cpus = cpus});
    Train(cluster, 17, "scheduler { hyperband { max_time: 9 } }", 100);
    ExpectSuccess(cluster);
    CheckOwnWeights(cluster, "sweep");
    EXPECT_THAT(Steps(cluster, "sweep"),
                ElementsAre(9, 9, 9, 3, 3, 3, 9, 9, 1, 1, 1, 1, 1, 1, 3, 3, 9));
    EXPECT_THAT(cluster.Reports("sweep", 17), SizeIs(9));
    EXPECT_EQ(cluster.Status("sweep").best().id(), 17);
  }
}

TEST_P(Tuning, PausedTrialsOutlastAStopAndStartAnewWithoutACheckpoint) {
  SimCluster cluster({.cpus = 1});
  Train(cluster, 8, "scheduler { hyperband { max_time: 9 } }", 100, /*saves=*/false);
  cluster.RunUntil([&] { return cluster.Status("sweep").counts().paused() == 3; });
  cluster.Stop("sweep");
  cluster.RunToEnd("sweep");
  EXPECT_EQ(cluster.Status("sweep").counts().paused(), 3);
  Resume(cluster);
  ExpectSuccess(cluster);
  EXPECT_THAT(Steps(cluster, "sweep"), ElementsAre(9, 9, 9, 3, 3, 3, 9, 9));
  EXPECT_EQ(cluster.Reports("sweep", 7).back().number(), 9);
}

TEST_P(Tuning, ACloneGoesOnFromItsDonorsWeightWithNearlyItsSettings) {
  // With one kept, a donor's checkpoint is deleted a second after it was chosen.
  SimCluster cluster({.cpus = 1});
  Train(cluster, 4, R"pb(
          checkpoints { keep: 1 }
          scheduler {
            population {
              interval: 3
              synchronous: true
              resample_probability: 0
              factors: 2
              mutations {
                name: "x"
                range { min: 1 max: 100 integer: true }
              }
            }
          })pb",
        5);
  ExpectSuccess(cluster);
  const v1::Trial clone = cluster.Trials("sweep")[0];
  EXPECT_THAT(clone.reason(), HasSubstr("became a clone of trial 4 at step 3"));
  EXPECT_EQ(XOf(clone.parameters()), 8);
  EXPECT_EQ(clone.metrics().at("y"), 3 * 4 + 2 * 8);
  EXPECT_THAT(Steps(cluster, "sweep"), Each(5));
  EXPECT_THAT(cluster.Checkpoints("sweep"), SizeIs(4));
}

TEST_P(Tuning, APopulationTakesTurnsInOneSlotAndBeatsItsBestStart) {
  SimCluster cluster({.cpus = 1});
  Train(cluster, 4, R"pb(
          scheduler {
            population {
              interval: 2
              factors: 1.5
              resample_probability: 0
              mutations {
                name: "x"
                range { min: 1 max: 4 integer: true }
              }
            }
          })pb",
        20);
  ExpectSuccess(cluster);
  EXPECT_THAT(Steps(cluster, "sweep"), Each(20));
  EXPECT_GT(cluster.Status("sweep").best().metrics().at("y"), 4 * 20);
}

TEST_P(Tuning, EachGenerationGoesOnFromTheCheckpointsOfTheLast) {
  SimCluster cluster({.nodes = 2});
  const std::string search = R"(search: "generations" trials: 12
      search_options { generations { population: 4 replaced_fraction: 0.25 } })";
  cluster.program = [](const Started& trial) {
    return TrainingCommand(Model::Load(trial.checkpoint).step + 1)(trial);
  };
  const Body one_step = [](SimProcess& trial, std::vector<Datum>) -> Routine {
    Model model = Model::Load(trial.brief().checkpoint());
    ++model.step;
    model.weight += XOf(trial.brief().parameters());
    SimProcess::Step<bool> report = trial.Report(model.weight, model.Save());
    co_await report;
    co_return Datum();
  };
  GetParam() ? cluster.SubmitFunction("sweep", 100, search, one_step)
             : cluster.Submit("sweep", 100, search);
  cluster.RunFor(400ms);
  RestartHead(cluster);
  cluster.RunToEnd("sweep");
  for (const v1::Trial& trial : cluster.Trials("sweep")) {
    const Model saved =
        Model::Load(cluster.Checkpoints("sweep").at(trial.checkpoint().checkpoint()));
    EXPECT_EQ(saved.step, (trial.id() + 3) / 4);
  }
  EXPECT_EQ(cluster.Status("sweep").counts().succeeded(), 12);
}

void ExpectOnlyTheLastCheckpoint(const SimCluster& cluster) {
  EXPECT_THAT(cluster.Checkpoints("sweep"), ElementsAre(Pair(testing::_, "/4_4")));
}

TEST_P(Tuning, WhereverTheHeadDiesATrialGoesOnFromItsNewestCommittedCheckpoint) {
  int deaths = 0;
  for (int writes = 0; deaths == writes && !HasFailure(); ++writes) {
    SCOPED_TRACE(absl::StrCat("after ", writes, " writes"));
    SimCluster cluster({.cpus = 0});
    const int node = cluster.AddNode({{"CPU", 1}});
    Train(cluster, 1, "checkpoints { keep: 1 }", 4);
    cluster.KillHeadAfterWrites(writes);
    cluster.RunToEnd("sweep");
    if (cluster.head_is_up()) break;
    ++deaths;

    const v1::Trial committed = cluster.Trials("sweep").at(0);
    CheckTrueCheckpoints(cluster, "sweep");
    cluster.KillNode(node);
    cluster.AddNode({{"CPU", 1}});
    cluster.StartHead();
    ExpectSuccess(cluster);
    CheckOwnWeights(cluster, "sweep");
    // No step is made twice, and none is left out.
    std::vector<int64_t> steps;
    for (const v1::Report& report : cluster.Reports("sweep", 1)) steps.push_back(report.step());
    EXPECT_THAT(steps, ElementsAre(1, 2, 3, 4)) << committed.DebugString();
    ExpectOnlyTheLastCheckpoint(cluster);
  }
  // For each checkpoint it is stored, placed and committed, and the last is removed.
  EXPECT_GE(deaths, 4 * 4 - 1);
}

TEST_P(Tuning, WhereverTheHeadDiesARunningTrialLosesNoCheckpoint) {
  for (int writes = 0; writes < 15 && !HasFailure(); ++writes) {
    SCOPED_TRACE(absl::StrCat("after ", writes, " writes"));
    SimCluster cluster({});
    Train(cluster, 1, "checkpoints { keep: 1 }", 4);
    cluster.KillHeadAfterWrites(writes);
    cluster.RunToEnd("sweep");
    RestartHead(cluster, 2s);
    ExpectSuccess(cluster);
    EXPECT_EQ(cluster.Trials("sweep")[0].attempts(), 1);
    EXPECT_THAT(cluster.Reports("sweep", 1), SizeIs(4));
    ExpectOnlyTheLastCheckpoint(cluster);
  }
}

TEST(Commands, HyperBandEndsDespiteAnUnfilledBracketOneSlotAndACrash) {
  SimCluster cluster({.cpus = 1});
  cluster.program = [](const Started& trial) {
    return trial.trial == 7 && trial.attempt == 1 ? Script{.status = 1}
                                                  : TrainingCommand(100)(trial);
  };
  cluster.Submit("sweep", 7, "scheduler { hyperband { max_time: 9 } }");
  ExpectSuccess(cluster);
  EXPECT_THAT(Steps(cluster, "sweep"), ElementsAre(9, 9, 9, 3, 9, 9, 0));

  cluster.Resume("sweep", "failed: GO_ON trials: 7");
  ExpectSuccess(cluster);
  EXPECT_THAT(Steps(cluster, "sweep"), ElementsAre(9, 9, 9, 3, 9, 9, 9));
}

TEST(Commands, AStoppedTrialThatIgnoresSigtermStaysStoppedThroughARestart) {
  SimCluster cluster({.cpus = 1});
  cluster.program = [](const Started& trial) {
    Script script = TrainingCommand(20)(trial);
    script.ignores_sigterm = true;
    return script;
  };
  cluster.Submit("sweep", 2, "scheduler { asha {} objective { minimize: 'y' } }");
  cluster.RunFor(23s);
  RestartHead(cluster);
  ExpectSuccess(cluster);
  EXPECT_EQ(cluster.Trials("sweep")[1].state(), v1::Trial::STOPPED);
  EXPECT_THAT(cluster.started(), SizeIs(2));
}

}  // namespace
}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
