#include "head/search/searcher.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "common/value.h"
#include "head/search/space.h"
#include "tests/unit/spec/experiments.h"

namespace covey::head {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

// The next `count` points, each like "1,rbf".
std::vector<std::string> Take(Searcher& searcher, int count = 1000) {
  std::vector<std::string> points;
  for (std::optional<v1::Point> point; count-- > 0 && (point = searcher.Next());) {
    points.push_back(absl::StrJoin(point->values(), ",", [](std::string* out, const auto& given) {
      *out += ValueText(given.value());
    }));
  }
  return points;
}

v1::Experiment Searching(const std::string& text) {
  return Completed(text + R"( command { shell: "true" })");
}

std::string Walk(const std::string& text) {
  return absl::StrJoin(Take(*MakeSearcher(Searching(text), 0)), " ");
}

std::string WalkRange(const std::string& range) {
  return Walk(absl::StrCat(R"(parameters { name: "x" range {)", range, "}}"));
}

// 4,000 random values, in ascending order.
std::vector<double> Draw(const std::string& range) {
  const v1::Experiment experiment =
      Searching(absl::StrCat(R"(search: "random" parameters { name: "x" range {)", range, "}}"));
  std::vector<double> values;
  for (const std::string& text : Take(*MakeSearcher(experiment, 0), 4000)) {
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
  EXPECT_EQ(Space(experiment.parameters()).size(), Space::kCountless);
  EXPECT_THAT(Take(*MakeSearcher(experiment, 9'999'999'999), 2),
              ElementsAre("0,0,9999999999", "0,1,0"));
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
  for (const char* search : {"search: 'grid'", "search: 'random'"}) {
    const v1::Experiment experiment = Searching(absl::StrCat(kSmallGrid, search));
    const std::vector<std::string> all = Take(*MakeSearcher(experiment, 0), 7);
    uint64_t position = 0;
    for (const std::string& expected : all) {
      const std::unique_ptr<Searcher> resumed = MakeSearcher(experiment, position);
      EXPECT_THAT(Take(*resumed, 1), ElementsAre(expected));
      position = resumed->position();
    }
  }
}

TEST(Random, ASeedAlwaysGivesTheSamePoints) {
  const std::string space = R"(parameters { name: "x" range { min: 0 max: 1 } })";
  const std::vector<std::string> points = Take(*MakeSearcher(Searching(space + "seed: 7"), 0), 2);
  // Stored experiments resume by these. They are SplitMix64's, computed separately.
  EXPECT_THAT(points, ElementsAre("0.7215081806049702", "0.5091093394740435"));
  EXPECT_NE(Take(*MakeSearcher(Searching(space + "seed: 8"), 0), 2), points);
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

}  // namespace
}  // namespace covey::head
