#include <string>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "head/spec/experiment_check.h"
#include "tests/unit/spec/searching.h"

namespace covey::head {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// Its first error, with the field.
std::string Refusal(const std::string& text) {
  for (const Problem& problem : CheckExperiment(Proto<v1::Experiment>(text + kAnyCommand))) {
    if (!problem.notice) return absl::StrCat(problem.field, ": ", problem.message);
  }
  return "";
}

const std::string kUnitRange = Ranged("x", "max: 1");
const std::string kSolvers = Listed("solver", {"adam", "sgd", "1"});

TEST(SearchCheck, RefusesBadConditions) {
  const auto refusal = [](const std::string& when) {
    return Refusal(kUnitRange + kSolvers + Listed("m", {"1"}, when) + Listed("late", {"1"}));
  };
  const std::string field = "parameters[2].when[0]";
  EXPECT_EQ(refusal(OnlyIf("solver", {"sgd"}) + "otherwise { integer: 0 }"), "");
  EXPECT_EQ(refusal(OnlyIf("solver", {"adma"})),
            field + R"(.values[0]: parameter "m" depends on "solver" being "adma", which it never )"
                    R"(is; did you mean "adam"?)");
  EXPECT_THAT(refusal("when { parameter: 'solver' values { text: '1' } }"),
              EndsWith("quote it in both places, or in neither"));
  EXPECT_THAT(refusal(OnlyIf("solvr", {"sgd"})), EndsWith(R"(did you mean "solver"?)"));
  for (const char* parent : {"late", "m"}) {
    EXPECT_THAT(refusal(OnlyIf(parent, {"1"})), HasSubstr("not a parameter before it"));
  }
  EXPECT_THAT(refusal(OnlyIf("x", {"1"})), HasSubstr("which is continuous"));
  EXPECT_THAT(refusal(OnlyIf("solver", {})), HasSubstr("names none of its values"));
  EXPECT_THAT(refusal(OnlyIf("solver", {"sgd"}) + OnlyIf("solver", {"adam"})),
              StartsWith(R"(parameters[2].when[1]: parameter "m" has two conditions)"));
  EXPECT_THAT(refusal(OnlyIf("solver", {"sgd"}) + "grid: true"), HasSubstr("drawn at random"));
  EXPECT_THAT(refusal("otherwise { integer: 0 }"), StartsWith("parameters[2].otherwise: "));
}

TEST(SearchCheck, RefusesOnlyAGridForConditionsThatAreTooTangled) {
  std::string space;
  for (int i = 0; i < 40; ++i) space += Listed(absl::StrCat("a", i), {"1", "2"});
  space += Listed("last", {"1", "2"});
  for (int i = 0; i < 40; ++i) {
    space += Listed(absl::StrCat("b", i), {"1", "2"},
                    OnlyIf(absl::StrCat("a", i), {"1"}) + OnlyIf("last", {"1"}));
  }
  EXPECT_THAT(Refusal(space), StartsWith("parameters: the parameters' conditions are too tangled"));
  EXPECT_EQ(Refusal(space + "search: 'random' trials: 5"), "");
}

TEST(SearchCheck, ACommandsPointSetsAllThatApplies) {
  const std::string space = kSolvers + Listed("m", {"1"}, OnlyIf("solver", {"sgd"}));
  EXPECT_EQ(Refusal(space + Given({{"solver", "adam"}})), "");
  EXPECT_EQ(Refusal(space + Given({{"solver", "sgd"}})),
            R"(points[0]: point 1 does not set "m", which applies to it; give it a value)");
}

TEST(SearchCheck, RefusesABadBellCurve) {
  EXPECT_EQ(
      Refusal(Ranged("x", "max: 1 normal { mean: 2 }")),
      R"(parameters[0].range.normal.mean: parameter "x" has a mean of 2; use one from 0 to 1, )"
      "or widen the range");
  EXPECT_THAT(Refusal(Ranged("x", "max: 1 normal { deviation: 0 }")),
              StartsWith("parameters[0].range.normal.deviation: "));
  EXPECT_EQ(Refusal(Ranged("x", "min: 1e-3 max: 1 log: true normal { mean: -2 }")), "");
  EXPECT_EQ(Refusal(Ranged("x", "min: 1 max: 1 normal {}")), "");
}

TEST(SearchCheck, RefusesASearchThatCannotDoTheJob) {
  EXPECT_EQ(
      Refusal(kUnitRange + "search: 'TPE'"),
      "search: the search tpe learns from results, so it needs an objective; name a metric to "
      "maximize or minimize");
  EXPECT_EQ(Refusal(kUnitRange + "search: 'bayes'"),
            R"(search: there is no search "bayes"; use gp)");
  EXPECT_THAT(Refusal(kSolvers + kLowLoss + "search: 'cmaes'"),
              StartsWith("search: the search cmaes moves along numbers"));
  EXPECT_THAT(Refusal(kUnitRange + kLowLoss + "search: 'cmaes' more_objectives { maximize: 'b' }"),
              StartsWith("search: the search cmaes takes one objective"));
  EXPECT_THAT(Refusal(Listed("k", {"a"}, "grid: true") + kLowLoss + "search: 'tpe'"),
              StartsWith(R"(parameters[0].grid: parameter "k" is a grid, which the search tpe)"));
  EXPECT_THAT(Refusal(Ranged("x", "max: 1", "grid: true")),
              StartsWith("parameters[0].range: a grid cannot cover"));
}

TEST(SearchCheck, RefusesBadOptions) {
  const auto refusal = [](const char* search, const char* option) {
    return Refusal(
        absl::StrCat(kUnitRange, kLowLoss, "search: '", search, "' search_options {", option, "}"));
  };
  EXPECT_EQ(refusal("tpe", "startup_trials: 0 candidates: 1 multivariate: false"), "");
  EXPECT_EQ(refusal("", "startup_trials: 5"), "");
  EXPECT_EQ(refusal("tpe", "sigma: 0.1"),
            "search_options.sigma: the search tpe has no use for sigma, which is for cmaes; remove "
            "it, or change the search");
  EXPECT_THAT(refusal("sobol", "constant_grid: true"), StartsWith("search_options.constant_grid"));
  EXPECT_THAT(refusal("tpe", "good_fraction: 1"),
              StartsWith("search_options.good_fraction: good_fraction is 1"));
  EXPECT_THAT(refusal("tpe", "prior_weight: inf"), StartsWith("search_options.prior_weight"));
  EXPECT_THAT(refusal("tpe", "candidates: 0"), StartsWith("search_options.candidates"));
  EXPECT_THAT(refusal("cmaes", "sigma: nan"), StartsWith("search_options.sigma: sigma is nan"));
  EXPECT_THAT(refusal("cmaes", "restarts: 7"), StartsWith("search_options.restarts"));
  EXPECT_THAT(refusal("gp", "acquisition: -1"), StartsWith("search_options.acquisition"));
}

TEST(SearchCheck, RefusesBadFurtherObjectives) {
  const auto refusal = [](const std::string& more) {
    return Refusal(kUnitRange + kLowLoss + "more_objectives {" + more + "}");
  };
  EXPECT_EQ(refusal("maximize: 'speed'"), "");
  EXPECT_THAT(refusal(""), StartsWith("more_objectives[0]: the objective's metric is empty"));
  EXPECT_THAT(refusal("maximize: 'loss'"),
              StartsWith(R"(more_objectives[0]: "loss" is an objective twice)"));
  EXPECT_THAT(refusal("maximize: 'speed' goal: 1"), StartsWith("more_objectives[0].goal: "));
  EXPECT_THAT(Refusal(kUnitRange + "more_objectives { maximize: 'speed' }"),
              StartsWith("more_objectives: there are further objectives but no first"));
}

TEST(SearchCheck, SettlesTheSearchOnceAndForAll) {
  const auto plan = [](const std::string& text) {
    const v1::Experiment once = Completed(text);
    EXPECT_EQ(Completed(once).DebugString(), once.DebugString());
    return absl::StrCat(once.search(), " ", once.trials());
  };
  EXPECT_EQ(plan(kUnitRange + kAnyCommand), "sobol 100");
  EXPECT_EQ(plan(kUnitRange + kAnyCommand + kLowLoss), "auto 100");
  EXPECT_EQ(plan(kSolvers + kAnyCommand + kLowLoss), "grid 3");
  EXPECT_EQ(plan(kSolvers + kAnyCommand + kLowLoss + "search: 'GP' trials: 9"), "gp 3");
  EXPECT_EQ(plan(kUnitRange + kAnyFunction + Listed("k", {"a", "b"}, "grid: true") + Given({})),
            "random 3");
  EXPECT_EQ(plan(absl::StrCat(kAnyFunction, "search: 'client' trials: 7")), "client 7");
}

}  // namespace
}  // namespace covey::head
