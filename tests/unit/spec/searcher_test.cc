#include "head/search/searcher.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "common/value.h"
#include "head/optimize/sampling.h"
#include "head/search/grid.h"
#include "head/search/space_domain.h"
#include "tests/unit/spec/searching.h"

namespace covey::head {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Key;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

v1::Experiment Searching(const std::string& text) { return Completed(text + kAnyCommand); }

std::string Walk(const std::string& text) {
  return absl::StrJoin(Sweep{Searching(text)}.Take(), " ");
}

std::string WalkRange(const std::string& range) {
  return Walk(absl::StrCat(R"(parameters { name: "x" range {)", range, "}}"));
}

// 4,000 random values, in ascending order.
std::vector<double> Draw(const std::string& range) {
  const v1::Experiment experiment =
      Searching(absl::StrCat(R"(search: "random" parameters { name: "x" range {)", range, "}}"));
  std::vector<double> values;
  for (const std::string& text : Sweep{experiment}.Take(4000)) {
    values.push_back(std::stod(text));
  }
  std::ranges::sort(values);
  return values;
}

std::map<double, int> Tally(const std::vector<double>& values) {
  std::map<double, int> counts;
  for (const double value : values) ++counts[value];
  return counts;
}

TEST(Grid, StepsInExactDecimals) {
  EXPECT_EQ(WalkRange("min: 0.8 max: 1.0 step: 0.1"), "0.8 0.9 1.0");
  EXPECT_EQ(WalkRange("min: 0 max: 1 step: 0.1"), "0.0 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9 1.0");
  EXPECT_EQ(WalkRange("min: 0.1 max: 0.7 step: 0.2"), "0.1 0.3 0.5 0.7");
  EXPECT_EQ(WalkRange("min: -0.3 max: -0.05 step: 0.1"), "-0.3 -0.2 -0.1");
  EXPECT_EQ(WalkRange("min: 0 max: 3e-300 step: 1e-300"), "0.0 1e-300 2e-300 3e-300");
  EXPECT_EQ(WalkRange("min: 0 max: 0.30000000000000004 step: 0.1"), "0.0 0.1 0.2 0.3");
  EXPECT_EQ(WalkRange("min: 1 max: 50 step: 10 integer: true"), "1 11 21 31 41");
  EXPECT_EQ(WalkRange("min: -1 max: 1 integer: true"), "-1 0 1");
}

TEST(Grid, ARangeMayHaveOneValue) {
  EXPECT_EQ(WalkRange("min: 0.30000000000000004 max: 0.30000000000000004"), "0.30000000000000004");
  EXPECT_EQ(WalkRange("min: 0 max: 0"), "0.0");
  EXPECT_EQ(WalkRange("min: 1 max: 2 step: 1e300"), "1.0");
}

constexpr const char* kSmallGrid = R"pb(
  parameters {
    name: "n"
    range { min: 1 max: 3 integer: true }
  }
  parameters {
    name: "k"
    values { text: "b" }
    values { text: "a" }
  }
  points {
    values {
      name: "k"
      value { text: "a" }
    }
    values {
      name: "n"
      value { real: 2 }
    }
  }
  points {
    values {
      name: "n"
      value { integer: 9 }
    }
    values {
      name: "k"
      value { text: "a" }
    }
  }
)pb";

TEST(Grid, RunsExplicitPointsFirstAndOnlyOnce) {
  EXPECT_EQ(Walk(kSmallGrid), "2.0,a 9,a 1,b 1,a 2,b 3,b 3,a");
  EXPECT_EQ(Searching(kSmallGrid).trials(), 7);
}

TEST(Grid, IsWalkedWithoutBeingExpanded) {
  std::string text;
  for (const char* name : {"a", "b", "c"}) {
    absl::StrAppend(&text, "parameters { name: '", name,
                    "' range { min: 0 max: 9999999999 integer: true } }");
  }
  const v1::Experiment experiment = Searching(text);
  EXPECT_EQ(Grid::Of(experiment.parameters())->size(), Grid::kCountless);
  Sweep sweep{.experiment = experiment, .position = 9'999'999'999};
  EXPECT_THAT(sweep.Take(2), ElementsAre("0,0,9999999999", "0,1,0"));
}

TEST(Searcher, WithNoParametersThereAreOnlyThePoints) {
  const std::string points = R"pb(
    points {
      values {
        name: "x"
        value { integer: 2 }
      }
    }
    points {
      values {
        name: "x"
        value { text: "b" }
      }
    }
  )pb";
  EXPECT_EQ(Walk(points), "2 b");
  EXPECT_EQ(Walk(points + "search: 'random'"), "2 b");
}

TEST(Searcher, ResumesFromAnyPosition) {
  for (const char* search : {"grid", "random", "sobol", "tpe", "cmaes"}) {
    const v1::Experiment experiment =
        Searching(absl::StrCat(kSmallGrid, kLowLoss, "search: '", search, "'"));
    const std::vector<std::string> all = Sweep{experiment}.Take(7);
    ASSERT_EQ(all.size(), 7);
    Sweep resumed{experiment};
    for (const std::string& expected : all) EXPECT_THAT(resumed.Take(1), ElementsAre(expected));
  }
}

TEST(Random, ASeedAlwaysGivesTheSamePoints) {
  const std::string space = "search: 'random'" + Ranged("x", "max: 1");
  const std::vector<std::string> points = Sweep{Searching(space + "seed: 7")}.Take(2);
  // Stored experiments resume by these. They are SplitMix64's, computed separately.
  EXPECT_THAT(points, ElementsAre("0.7215081806049702", "0.5091093394740435"));
  EXPECT_NE(Sweep{Searching(space + "seed: 8")}.Take(2), points);
}

TEST(Random, SpreadsEvenlyWithinTheBounds) {
  const std::vector<double> plain = Draw("min: -1.7e308 max: 1.7e308");
  EXPECT_GE(plain.front(), -1.7e308);
  EXPECT_LE(plain.back(), 1.7e308);
  EXPECT_NEAR(plain[1000], -0.85e308, 0.1e308);

  const std::vector<double> log = Draw("min: 1e-4 max: 1 log: true");
  EXPECT_GE(log.front(), 1e-4);
  EXPECT_LE(log.back(), 1);
  EXPECT_NEAR(log[1000], 1e-3, 3e-4);
  EXPECT_NEAR(log[3000], 1e-1, 3e-2);
}

TEST(Random, DrawsOnlyTheStepsAndBothEnds) {
  const std::map<double, int> stepped = Tally(Draw("min: 0.1 max: 0.7 step: 0.2"));
  EXPECT_THAT(stepped, ElementsAre(Key(0.1), Key(0.3), Key(0.5), Key(0.7)));
  for (const auto& [value, count] : stepped) EXPECT_NEAR(count, 1000, 100) << value;

  // From 1 to 2 is as far, in logarithms, as from 2 to 4.
  const std::map<double, int> log = Tally(Draw("min: 1 max: 3 integer: true log: true"));
  EXPECT_THAT(log, ElementsAre(Key(1), Key(2), Key(3)));
  EXPECT_NEAR(log.at(1), 2000, 100);
}

TEST(Random, FollowsABellCurveThatIsCutOffAtTheBounds) {
  // One deviation either way leaves 15.9% outside.
  const std::vector<double> plain = Draw("min: -100 max: 100 normal { mean: 5 deviation: 2 }");
  EXPECT_NEAR(plain[635], 3, 0.15);
  EXPECT_NEAR(plain[3365], 7, 0.15);

  const std::vector<double> half = Draw("min: 0 max: 100 normal { mean: 0 deviation: 1 }");
  EXPECT_GT(half.front(), 0);
  EXPECT_NEAR(half[2000], 0.6745, 0.04);

  const std::vector<double> log = Draw("min: 1e-6 max: 1 log: true normal {}");
  EXPECT_NEAR(std::log10(log[2000]), -3, 0.06);
  EXPECT_NEAR(std::log10(log[3365]), -2, 0.08);

  const std::map<double, int> whole = Tally(Draw("min: 0 max: 6 integer: true normal {}"));
  EXPECT_NEAR(whole.at(3), 1532, 100);
  EXPECT_NEAR(whole.at(2), 967, 100);
  EXPECT_NEAR(whole.at(4), 967, 100);
}

TEST(Bell, AgreesWithTheStandardLibrary) {
  for (const double number : {5e-324, 1e-9, 0.5, 1.0, 1.5, 1.7e308}) {
    EXPECT_NEAR(ExactLog(number), std::log(number), 1e-13);
  }
  const Bell bell(0.5, 0.01);
  for (const double z : {-5.0, -1.0, 0.0, 0.001, 2.5}) {
    EXPECT_NEAR(bell.Quantile(std::erfc(-z / std::sqrt(2)) / 2), 0.5 + 0.01 * z, 1e-10);
  }
  EXPECT_NEAR(bell.Quantile(0), 0.42, 0.01);
  EXPECT_NEAR(Bell(0.2, 1e300).Quantile(0.7), 0.7, 1e-9);
}

TEST(Random, PassesOverItsGridParametersAgainAndAgain) {
  const std::string space =
      Ranged("x", "max: 1e9 integer: true") + Listed("k", {"a", "b"}, "grid: true");
  EXPECT_EQ(Searching(space).trials(), 2);
  const auto drawn_at = [&](const std::string& more) {
    Sweep sweep{Searching(space + more)};
    sweep.Take(6);
    std::set<int64_t> drawn;
    for (const Observation& trial : sweep.trials) {
      EXPECT_EQ(trial.point.values(1).value().text(), trial.trial % 2 == 1 ? "a" : "b");
      drawn.insert(trial.point.values(0).value().integer());
    }
    return drawn.size();
  };
  EXPECT_EQ(drawn_at(""), 6);
  EXPECT_EQ(drawn_at("search_options { constant_grid: true }"), 3);
}

TEST(Sobol, CoversEachRangeEvenly) {
  const std::string space = "search: 'sobol'" + Ranged("x", "max: 7 integer: true");
  EXPECT_THAT(Sweep{Searching(space)}.Take(8),
              UnorderedElementsAre("0", "1", "2", "3", "4", "5", "6", "7"));
}

const std::string kKernels =
    Listed("kernel", {"linear", "poly", "rbf"}) +
    Listed("degree", {"2", "3"}, OnlyIf("kernel", {"poly"})) + Listed("c", {"1", "9"}) +
    Listed("bias", {"y", "n"}, OnlyIf("degree", {"3"}) + OnlyIf("c", {"9"}));

TEST(Grid, VariesAParameterOnlyWhereItApplies) {
  EXPECT_EQ(Walk(kKernels),
            "linear,1 linear,9 poly,2,1 poly,2,9 poly,3,1 poly,3,9,y poly,3,9,n rbf,1 rbf,9");
  EXPECT_EQ(Searching(kKernels).trials(), 9);

  const std::string given = Given({{"c", "9"}, {"degree", "2"}, {"kernel", "rbf"}});
  EXPECT_THAT(Walk(kKernels + given), StartsWith("rbf,9 linear,1"));
  EXPECT_EQ(Searching(kKernels + given).trials(), 9);
}

TEST(Grid, HasTheDifferentPointsOfAnyConditionalSpace) {
  Random random(1);
  for (int round = 0; round < 20; ++round) {
    std::string text;
    for (int i = 0; i < 5; ++i) {
      std::string when;
      for (int parent = 0; parent < i; ++parent) {
        if (random.Uniform() > 0.35) continue;
        when += OnlyIf(absl::StrCat("p", parent),
                       {absl::StrCat(random.Below(3)), absl::StrCat(random.Below(3))});
      }
      text += Ranged(absl::StrCat("p", i), "max: 2 integer: true", when);
    }
    const Grid grid = Grid::Of(Searching(text).parameters()).value();
    std::set<std::string> seen;
    for (int combination = 0; combination < 243; ++combination) {
      std::vector<double> fractions;
      for (const int place : {81, 27, 9, 3, 1})
        fractions.push_back((combination / place % 3 + 0.5) / 3);
      const std::string key = PointKey(grid.space().AtFractions(fractions));
      if (seen.insert(key).second) {
        ASSERT_EQ(PointKey(grid.At(std::ssize(seen) - 1)), key) << text;
      }
    }
    EXPECT_EQ(grid.size(), seen.size());
  }
}

TEST(Grid, CountsManyConditionsWithoutListingThem) {
  std::string switches;
  std::string settings;
  for (int i = 0; i < 39; ++i) {
    switches += Listed(absl::StrCat("on", i), {"n", "y"});
    settings += Listed(absl::StrCat("x", i), {"1", "2"}, OnlyIf(absl::StrCat("on", i), {"y"}));
  }
  const v1::Experiment experiment = Searching(switches + settings);
  EXPECT_EQ(experiment.trials(), 4'052'555'153'018'976'267);  // 3^39
  EXPECT_EQ(Grid::Of(experiment.parameters())->At(experiment.trials() - 1).values_size(), 78);
}

TEST(Searcher, DrawsWhatAFunctionsPointsLeaveOut) {
  Sweep sweep{Completed(kAnyFunction + Ranged("x", "max: 1") + Listed("k", {"a", "b"}) +
                        Given({{"k", "z"}}) + Given({{"k", "z"}}))};
  const std::vector<std::string> points = sweep.Take(2);
  EXPECT_THAT(points, Each(::testing::MatchesRegex("0\\.[0-9]+,z")));
  EXPECT_NE(points[0], points[1]);
}

TEST(Searcher, AFunctionNeedsNoParameters) {
  for (const char* search : {"", "random", "sobol", "tpe", "cmaes", "auto", "client"}) {
    Sweep sweep{
        Completed(absl::StrCat(kAnyFunction, kLowLoss, "trials: 3 search: '", search, "'"))};
    EXPECT_EQ(sweep.experiment.trials(), 3) << search;
    EXPECT_THAT(sweep.Take(3), ElementsAre("", "", "")) << search;
  }
  EXPECT_EQ(Completed(kAnyFunction).trials(), 1);
}

TEST(Learning, UsesUpAFiniteSpaceAndEnds) {
  for (const char* search : {"tpe", "cmaes", "gp", "auto"}) {
    const std::string how = absl::StrCat(kLowLoss, "search: '", search, "'");
    const std::string space = kKernels + Ranged("n", "min: 1 max: 2 integer: true log: true") +
                              Listed("fixed", {"x"}, OnlyIf("kernel", {"rbf"}));
    EXPECT_THAT(Sweep{Searching(space + how)}.Take(),
                ::testing::UnorderedElementsAreArray(Sweep{Searching(space)}.Take()))
        << search;
    EXPECT_EQ(Walk(Ranged("x", "min: 2 max: 2") + how), "2.0") << search;
  }
}

TEST(Learning, EndsWhenARangeHasNoMoreDoubles) {
  const std::string space = Ranged("x", "min: 1e300 max: 1.0000000000000002e300 log: true");
  EXPECT_LE(Sweep{Searching(space + kLowLoss + "search: 'tpe'")}.Take().size(), 2);
}

TEST(Learning, FindsGoodValuesOfEveryKind) {
  const std::string space = Listed("kind", {"a", "b"}) +
                            Ranged("rate", "min: 1e-8 max: 1 log: true", OnlyIf("kind", {"b"})) +
                            Listed("batch", {"8", "16", "32", "64", "128"}) +
                            Ranged("n", "min: 1 max: 999 integer: true log: true");
  for (const char* search : {"tpe", "cmaes"}) {
    Sweep sweep{Searching(absl::StrCat(space, kLowLoss, "search: '", search, "'"))};
    sweep.loss = [](const v1::Point& point) {
      if (point.values_size() == 3) return 20.0;
      return std::abs(std::log10(point.values(1).value().real()) + 6) +
             std::abs(std::log2(point.values(2).value().integer() / 64.0)) +
             std::abs(std::log2(point.values(3).value().integer() / 3.0));
    };
    sweep.Take(250);
    EXPECT_LT(std::ranges::min(sweep.trials, {}, &Observation::losses).losses[0], 0.05) << search;
  }
}

TEST(Learning, GoesOnAfterATrialsPointWasChanged) {
  const std::unique_ptr<Searcher> searcher = MakeSearcher(
      Searching(Ranged("x", "max: 1") + Listed("k", {"a", "b"}) + kLowLoss + "search: 'tpe'"));
  std::set<std::string> suggested;
  for (int64_t trial = 1; trial <= 40; ++trial) {
    Observation observation{.trial = trial, .point = searcher->Suggest(0).point};
    suggested.insert(Brief(observation.point));
    if (trial % 2 == 0) observation.point.mutable_values(1)->mutable_value()->set_text("other");
    searcher->Observe(observation);
    observation.point.mutable_values(0)->mutable_value()->set_real(trial);
    observation.finished = true;
    observation.losses = {trial % 3 == 0 ? -INFINITY : 1.0 / trial};
    searcher->Observe(observation);
  }
  EXPECT_EQ(suggested.size(), 40);
}

TEST(SpaceDomain, HasAnAxisForEachParameterThatVaries) {
  const v1::Experiment experiment = Searching(
      Listed("one", {"x"}) + Listed("k", {"a", "b"}) + Listed("size", {"64", "32", "8"}) +
      Ranged("rate", "min: 0.01 max: 100 log: true", OnlyIf("k", {"b"})) +
      Ranged("wide", "min: -1.7e308 max: 1.7e308") + Ranged("step", "min: 10 max: 40 step: 10"));
  const Space space(experiment.parameters());
  const SpaceDomain domain(space);
  std::string axes;
  for (const Axis& axis : domain.axes()) {
    absl::StrAppend(&axes, axis.ordered ? "<" : "#", axis.levels, axis.conditional ? "? " : " ");
  }
  EXPECT_EQ(axes, "#2 <3 <0? <0 <4 ");

  Coordinates x = {1.2, 0.9, 7, 0.5, 0.3};
  domain.Snap(x);
  EXPECT_EQ(Brief(domain.PointAt(x)), "x,b,8,100.0,0.0,20.0");
  EXPECT_EQ(domain.CoordinatesOf(domain.PointAt(x)), x);

  const auto nearest = [&](const std::string& k) {
    const std::optional<Coordinates> found = domain.CoordinatesOf(
        Proto<v1::Experiment>(
            Given({{"k", k}, {"size", "30"}, {"rate", "-1"}, {"wide", "0"}, {"step", "99"}}))
            .points(0));
    return found ? Brief(domain.PointAt(*found)) : "none";
  };
  EXPECT_EQ(nearest("b"), "x,b,32,0.01,0.0,40.0");
  EXPECT_EQ(nearest("a"), "x,a,32,0.0,40.0");
  EXPECT_EQ(nearest("c"), "none");
}

}  // namespace
}  // namespace covey::head
