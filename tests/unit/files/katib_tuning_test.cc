// Katib's algorithms, early stopping and File collector.

#include <absl/strings/str_join.h>

#include "tests/unit/files/katib_files.h"
#include "tests/unit/files/loading.h"

namespace covey::cli {
namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;

// Each setting is on a line of its own.
std::string Algorithm(const std::string& name, const Settings& settings) {
  const auto line = [](std::string* out, const auto& setting) {
    absl::StrAppend(out, "\n    {name: ", setting.first, ", value: '", setting.second, "'}");
  };
  return absl::StrCat("{algorithmName: ", name, ", algorithmSettings: [",
                      absl::StrJoin(settings, ",", line), "]}");
}

std::string Using(const std::string& name, const Settings& settings = {}) {
  return Beta({{"{algorithmName: grid}", Algorithm(name, settings)}});
}

std::string SearchOf(const std::string& file) {
  const v1::Experiment experiment = Load(file);
  return absl::StrCat(experiment.search(), " ", experiment.search_options().ShortDebugString());
}

std::string Collecting(const std::string& source, const std::string& words = "/opt/fit.py") {
  return Beta({{"#spec", "metricsCollectorSpec: {collector: {kind: File}, source: " + source + "}"},
               {"/opt/fit.py", words}});
}

TEST(KatibTuning, EachAlgorithmBecomesASearchWithItsSettings) {
  EXPECT_EQ(SearchOf(Using("sobol")), "sobol ");
  EXPECT_EQ(
      SearchOf(Using("tpe", {{"gamma", "0.3"}, {"n_EI_candidates", "9"}, {"prior_weight", "2"}})),
      "tpe candidates: 9 multivariate: false good_fraction: 0.3 prior_weight: 2");
  EXPECT_EQ(SearchOf(Using("multivariate-tpe", {{"n_startup_trials", "0"}})),
            "tpe startup_trials: 0 multivariate: true");
  EXPECT_EQ(
      SearchOf(Using("bayesianoptimization", {{"n_initial_points", "4"}, {"acq_func", "LCB"}})),
      "gp startup_trials: 4 acquisition: LOWER_BOUND");
  EXPECT_EQ(SearchOf(Using("cmaes", {{"sigma", "3"}, {"restart_strategy", "bipop"}})),
            "cmaes sigma: 0.2 restarts: ALTERNATING");
  EXPECT_EQ(SearchOf(Using("hyperband", {{"resource_name", "depth"}, {"r_l", "4"}, {"eta", "2"}})),
            R"(brackets brackets { parameter: "depth" max_budget: 4 reduction_factor: 2 })");
  EXPECT_EQ(Load(Using("tpe", {{"random_state", "10"}})).seed(), 10);
  EXPECT_EQ(Load(Alpha({{"grid", "bayesianoptimization"}})).search(), "gp");
}

TEST(KatibTuning, ASettingWithNoEffectGetsANotice) {
  const std::string forest = Using("bayesianoptimization", {{"base_estimator", "RF"}});
  EXPECT_THAT(Notices(forest), Contains(StartsWith(At(forest, "base_estimator") +
                                                   "base_estimator \"RF\" has no effect")));
  EXPECT_THAT(Notices(Using("cmaes", {{"sigm", "1"}})),
              Contains(HasSubstr(R"("sigm" is ignored; did you mean "sigma"?)")));
}

TEST(KatibTuning, ABadSettingIsRefusedOnItsLine) {
  const std::vector<std::pair<std::string, Settings>> cases = {
      {"tpe", {{"gama", "0.3"}}},
      {"tpe", {{"gamma", "1"}}},
      {"tpe", {{"n_ei_candidates", "many"}}},
      {"random", {{"random_state", "-1"}}},
      {"bayesianoptimization", {{"acq_func", "UCB"}}},
      {"cmaes", {{"restart_strategy", "often"}}},
      {"hyperband", {{"resource_name", "epochs"}, {"r_l", "9"}}},
      {"pbt",
       {{"n_population", "4"}, {"truncation_threshold", "0.2"}, {"suggestion_trial_dir", "/c"}}},
      {"pbt",
       {{"truncation_threshold", "2"}, {"n_population", "5"}, {"suggestion_trial_dir", "/c"}}},
      {"pbt",
       {{"suggestion_trial_dir", "c"}, {"n_population", "5"}, {"truncation_threshold", "0.2"}}},
  };
  for (const auto& [name, settings] : cases) {
    const std::string file = Using(name, settings);
    EXPECT_THAT(Faults(file), AllOf(StartsWith(At(file, "{name: " + settings.front().first)),
                                    Not(HasSubstr("\n"))));
  }
  EXPECT_EQ(Faults(Using("hyperband", {{"r_l", "9"}})),
            R"(sweep.yaml:6: hyperband needs the setting "resource_name")");
}

TEST(KatibTuning, DistributionsApplyToAllButAGrid) {
  const auto range = [](const std::string& distribution, const char* algorithm) {
    return FirstParameter(Load(Beta(
        {{R"(min: "0")", "distribution: " + distribution + ", min: 1"}, {"grid", algorithm}})));
  };
  EXPECT_EQ(range("normal", "random"), "min: 1 max: 15 integer: true normal { }");
  EXPECT_EQ(range("logNormal", "tpe"), "min: 1 max: 15 integer: true log: true normal { }");
  EXPECT_EQ(range("logNormal", "grid"), "min: 1 max: 15 integer: true");
}

TEST(KatibTuning, MedianstopIsTheMeanRule) {
  const auto stopping = [](const Settings& settings) {
    return Beta({{"#spec", "earlyStopping: " + Algorithm("medianstop", settings)}});
  };
  EXPECT_EQ(Load(stopping({{"start_step", "2"}, {"min_trials_required", "1"}}))
                .scheduler()
                .ShortDebugString(),
            "mean { step: 2 min_trials: 1 }");
  EXPECT_THAT(Faults(stopping({{"start_step", "0"}})), StartsWith("sweep.yaml:9: "));
  EXPECT_THAT(Faults(stopping({{"start", "1"}})), HasSubstr("unknown setting \"start\""));
}

TEST(KatibTuning, EachTrialGetsItsOwnFolderForTheMetricsFile) {
  const v1::Experiment experiment =
      Load(Collecting("{fileSystemPath: {path: /out/m.json, kind: File, format: JSON}}",
                      "--log=/out/m.json, /out, /outer"));
  EXPECT_THAT(
      experiment.command().shell(),
      StartsWith("python3 --log=${trialFolders.metrics}/m.json ${trialFolders.metrics} /outer"));
  EXPECT_EQ(experiment.command().placeholders(0).ShortDebugString(),
            R"(text: "${trialFolders.metrics}" metrics_folder: true)");
  EXPECT_EQ(experiment.metrics().file(), "m.json");
  EXPECT_TRUE(experiment.metrics().only_json());
  EXPECT_THAT(experiment.metrics().patterns(), IsEmpty());

  EXPECT_THAT(
      Load(Collecting("{fileSystemPath: {path: /m.log}}", "/fit.py, /m.log")).command().shell(),
      StartsWith("python3 /fit.py ${trialFolders.metrics}/m.log"));
}

TEST(KatibTuning, APathThatIsBuiltIntoTheProgramGetsANotice) {
  EXPECT_THAT(Notices(Collecting("{}")),
              Contains(AllOf(StartsWith("sweep.yaml:8: "), HasSubstr("/var/log/katib/metrics.log"),
                             HasSubstr("$COVEY_METRICS/metrics.log"))));
}

TEST(KatibTuning, RefusesAMetricsFileAsKatibDoes) {
  EXPECT_THAT(Faults(Collecting("{fileSystemPath: {path: m.log}}")), HasSubstr("absolute"));
  EXPECT_THAT(Faults(Collecting("{fileSystemPath: {path: /out/}}")), HasSubstr("of a file"));
  EXPECT_THAT(Faults(Collecting("{fileSystemPath: {kind: Directory}}")), HasSubstr("Directory"));
  EXPECT_THAT(
      Faults(Collecting("{fileSystemPath: {format: JSON}, filter: {metricsFormat: [(a)(b)]}}")),
      HasSubstr("no \"filter\""));
}

TEST(KatibTuning, PbtKeepsEachTrialsFolderAsItsCheckpoint) {
  const std::string algorithm = Algorithm(
      "pbt",
      {{"suggestion_trial_dir", "/c/"}, {"n_population", "5"}, {"truncation_threshold", "0.2"}});
  const v1::Experiment experiment =
      Load(Beta({{"{algorithmName: grid}", algorithm}, {"/opt/fit.py", "--from=/c/"}}));
  EXPECT_EQ(experiment.search_options().ShortDebugString(),
            "generations { population: 5 replaced_fraction: 0.2 }");
  EXPECT_TRUE(experiment.checkpoints().at_exit());
  EXPECT_THAT(experiment.command().shell(), HasSubstr("--from=${trialFolders.checkpoint}/ "));
}

}  // namespace
}  // namespace covey::cli
