// The keys and flags for searchers, schedulers, objectives and conditions, and changes at a resume.

#include <absl/strings/str_cat.h>

#include "cli/files/grids.h"
#include "head/spec/experiment_check.h"
#include "tests/unit/files/loading.h"

namespace covey::cli {
namespace {

// Its next line is line 4.
std::string Ranked(const std::string& lines) { return With("objective: {minimize: y}\n" + lines); }

std::string SchedulerOf(const std::string& value) {
  return Load(Ranked("early_stopping: " + value)).scheduler().ShortDebugString();
}

std::string Aims(const v1::Experiment& experiment) {
  std::string text = experiment.objective().ShortDebugString();
  for (const v1::Objective& more : experiment.more_objectives()) {
    absl::StrAppend(&text, "; ", more.ShortDebugString());
  }
  return text;
}

TEST(Tuning, ASearchIsANameOrAMapWithItsSettings) {
  EXPECT_EQ(Load(Ranked("search: TPE")).search(), "tpe");
  EXPECT_FALSE(Load(Ranked("search: tpe")).has_search_options());
  const auto options = [](const std::string& map) {
    return Load(Ranked("search: " + map)).search_options().ShortDebugString();
  };
  EXPECT_EQ(options("{name: tpe, startup_trials: 0, Good-Fraction: .2, multivariate: no}"),
            "startup_trials: 0 multivariate: false good_fraction: 0.2");
  EXPECT_EQ(options("{acquisition: lower_bound, name: gp}"), "acquisition: LOWER_BOUND");
  EXPECT_EQ(options("{name: brackets, parameter: x, max_budget: 9}"),
            R"(brackets { parameter: "x" max_budget: 9 })");
  EXPECT_EQ(options("{name: generations, population: 4, replaced_fraction: 0.25}"),
            "generations { population: 4 replaced_fraction: 0.25 }");
}

TEST(Tuning, EarlyStoppingByNameCutsNoTrialShortAtAnUnchosenLimit) {
  EXPECT_EQ(SchedulerOf("asha"), "asha { }");
  EXPECT_EQ(SchedulerOf("hyperband"), "hyperband { max_time: 27 finishes: true }");
  EXPECT_EQ(SchedulerOf("{name: hyperband, max_time: 9}"), "hyperband { max_time: 9 }");
  EXPECT_EQ(SchedulerOf("none"), "");
}

TEST(Tuning, EarlyStoppingTakesSettings) {
  EXPECT_EQ(SchedulerOf("{name: median, grace_period: 2, clock: epoch, maximize: z}"),
            R"(median { grace_period: 2 } clock: "epoch" objective { maximize: "z" })");
  EXPECT_EQ(
      SchedulerOf("{name: pbt, interval: 2, factors: [2, 0.5], mutations: [x]}"),
      R"(population { interval: 2 mutations { name: "x" } factors: 2 factors: 0.5 clamps: true })");
  EXPECT_THAT(SchedulerOf("{name: pbt, mutations: {x: 1..9}}"),
              HasSubstr(R"(mutations { name: "x" range { min: 1 max: 9 integer: true } })"));
}

TEST(Tuning, FlagsReplaceTheFilesMethodsAndTheirSettings) {
  const v1::Experiment experiment =
      Load(Ranked("search: {name: tpe, candidates: 5}\nearly_stopping: median"),
           {.options = {{"search", "gp,startup_trials=3"},
                        {"early-stopping", "asha,max_time=27,brackets=2"},
                        {"stop", "epoch=5"}}});
  EXPECT_EQ(experiment.search(), "gp");
  EXPECT_EQ(experiment.search_options().ShortDebugString(), "startup_trials: 3");
  EXPECT_EQ(experiment.scheduler().ShortDebugString(), "asha { brackets: 2 max_time: 27 }");
  EXPECT_EQ(experiment.stop_at().at("epoch"), 5);
  EXPECT_THAT(Faults(Ranked(""), {.options = {{"early-stopping", "asha,27"}}}),
              StartsWith("--early-stopping asha,27: write a name"));
}

TEST(Tuning, TheFirstObjectiveThatIsWrittenRanks) {
  const std::string three = R"(minimize: "a" goal: 1; minimize: "b"; maximize: "c")";
  EXPECT_EQ(Aims(Load(With("objective: {goal: 1, minimize: [a, b], maximize: c}"))), three);
  EXPECT_EQ(Aims(Load(With("objective: [{minimize: a, goal: 1}, {minimize: b}, {maximize: c}]"))),
            three);
  EXPECT_EQ(
      Aims(Load(
          With("objective: {maximize: [d, e]}"),
          {.options = {{"goal", "1"}, {"minimize", "a"}, {"minimize", "b"}, {"maximize", "c"}}})),
      three);
}

TEST(Tuning, ReadsLimitsCheckpointsAndTheMetricsFile) {
  const v1::Experiment experiment = Load(Ranked(R"(
stop: {training_iteration: 10}
time_budget: 2h
checkpoints: {keep: 2, minimize: y, at_exit: true}
metrics_file: log.txt)"));
  EXPECT_EQ(experiment.stop_at().at("training_iteration"), 10);
  EXPECT_EQ(experiment.time_budget().seconds(), 7200);
  EXPECT_EQ(experiment.checkpoints().ShortDebugString(),
            R"(keep: 2 rank_by { minimize: "y" } at_exit: true)");
  EXPECT_EQ(experiment.metrics().file(), "log.txt");
}

// The second parameter is on line 4.
std::string WithM(const std::string& m) {
  return "command: echo {opt} {m}\nparameters:\n  opt: [sgd, adam, 3]\n  m: " + m + "\n";
}

TEST(Tuning, AConditionOutlivesAFlagThatReplacesTheValues) {
  const std::string file = WithM("{values: [1], when: {opt: [sgd, 3]}, otherwise: 0}");
  EXPECT_EQ(Load(file, {.parameters = {"m=2"}}).parameters(1).ShortDebugString(),
            R"(name: "m" values { integer: 2 } when { parameter: "opt" values { text: "sgd" } )"
            "values { integer: 3 } } otherwise { integer: 0 }");
}

TEST(Tuning, ARangeMayBeNormal) {
  const auto range = [](const std::string& m) {
    return Load(WithM(m)).parameters(1).range().ShortDebugString();
  };
  EXPECT_EQ(range("{min: 0, max: 1, normal: true}"), "max: 1 normal { }");
  EXPECT_EQ(range("{min: 0, max: 1, normal: {mean: 0.2, deviation: 0.1}}"),
            "max: 1 normal { mean: 0.2 deviation: 0.1 }");
}

TEST(Tuning, EachMistakeIsOneFaultOnItsOwnLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Ranked("search: tpee"), "did you mean \"tpe\""},
      {Ranked("search: client"), "gRPC"},
      {Ranked("search: {tpe: {candidates: 3}}"), "{name: tpe"},
      {Ranked("early_stopping: ahsa"), "did you mean \"asha\""},
      {Ranked("early_stopping: {name: asha, max_t: 9}"), "\"max_time\""},
      {Ranked("early_stopping: {name: pbt, factors: [1,2, 0,8]}"), "decimal comma"},
      {Ranked("stop: {y: soon}"), "a number"},
      {Ranked("stop: {y: 0,5}"), "decimal comma"},
      {Ranked("checkpoints: 3"), "{keep: 2}"},
      {Ranked("metrics_file: a/b"), "a/b"},
      {Ranked("time_budget: 0"), "time_budget"},
      {With("\nsearch: tpe"), "needs an objective"},
      {With("\nearly_stopping: asha"), "nothing to rank"},
      {With("search:\n  sigma: 0.1\n  name: random"), "no use for sigma"},
      {With("search:\n  candidates: many\n  name: tpe\nobjective: {minimize: y}"), "whole number"},
      {With("early_stopping:\n  reduction_factor: 1\n  name: asha\n  minimize: y"), "is 1"},
      {With("early_stopping:\n  mutations: [z]\n  name: pbt\n  minimize: y"), "\"z\""},
      {With("checkpoints:\n  keep: -1"), "keep"},
      {With("objective: {maximize: y,\n  minimize: y}"), "twice"},
      {WithM("{values: [1], when: {optt: sgd}}"), "did you mean \"opt\""},
      {WithM("{values: [1], when: {opt: sdg}}"), "sdg"},
      {WithM("{values: [1], when: opt == sgd}"), "{optimizer: sgd}"},
      {WithM("{values: [1], if: {opt: sgd}}"), "did you mean \"when\""},
      {WithM("{min: 0, max: 1, normal: {std: 1}}"), "did you mean \"deviation\""},
      {WithM("{min: 0, max: 1, normal: {mean: 2}}"), "mean"},
  };
  for (const auto& [file, cause] : cases) {
    EXPECT_THAT(Faults(file),
                AllOf(StartsWith("sweep.yaml:4: "), HasSubstr(cause), Not(HasSubstr("\n"))))
        << file;
  }
}

v1::Experiment Stored(const std::string& file) { return head::CompleteExperiment(Load(file), 1); }

TEST(Changes, AGridThatRanWholeRunsWholeAgain) {
  const RunFlags more = {.parameters = {"x=1..5"}};
  EXPECT_FALSE(Accepted(LoadChanges(Stored(With("")), more)).experiment.has_trials());
  EXPECT_EQ(Accepted(LoadChanges(Stored(With("trials: 1")), more)).experiment.trials(), 1);
  EXPECT_THAT(Refused(LoadChanges(Stored(With("")), {.parameters = {"x=5..1"}})),
              StartsWith("-p x=5..1: "));
}

TEST(Changes, OnlyAWiderGridOfTheSameProgramAddsPoints) {
  const auto added = [](const std::string& lines, const std::string& x) {
    return CountAddedPoints(Stored(With("")), Load(With(lines), {.parameters = {x}}));
  };
  EXPECT_EQ(added("parallel: 1", "x=0..4"), 3);
  EXPECT_EQ(added("", "x=2,1"), 0);
  EXPECT_EQ(added("", "x=2..9"), 0);
  EXPECT_EQ(added("", "z=1..2"), 0);
  EXPECT_EQ(added("trials: 3", "x=0..4"), 0);
  EXPECT_EQ(added("search: random", "x=0..4"), 0);
  EXPECT_EQ(added("env: {A: b}", "x=0..4"), 0);
}

}  // namespace
}  // namespace covey::cli
