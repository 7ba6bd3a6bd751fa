#include "head/optimize/sampling.h"

#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "head/optimize/ranking.h"
#include "tests/support/box_domain.h"

namespace covey::head {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

TEST(Random, DrawsNormalNumbers) {
  Random random(3);
  constexpr int kCount = 20'000;
  double sum = 0;
  double squares = 0;
  int far = 0;
  for (int i = 0; i < kCount; ++i) {
    const double number = random.Normal();
    sum += number;
    squares += number * number;
    far += std::abs(number) > 1.96 ? 1 : 0;
  }
  EXPECT_NEAR(sum / kCount, 0, 0.02);
  EXPECT_NEAR(squares / kCount, 1, 0.03);
  EXPECT_NEAR(far, kCount / 20.0, 100);
}

TEST(Sobol, PutsOnePointInEachPartOfEveryAxis) {
  constexpr size_t kDimensions = 40;
  const Sobol sobol(kDimensions, 5);
  for (const uint64_t first : {uint64_t{0}, uint64_t{1} << 40, ~uint64_t{63}}) {
    std::vector<std::set<int>> parts(kDimensions);
    std::set<std::pair<int, int>> squares;
    for (uint64_t i = 0; i < 64; ++i) {
      const std::vector<double> point = sobol.At(first + i);
      for (size_t axis = 0; axis < kDimensions; ++axis) parts[axis].insert(point[axis] * 64);
      squares.emplace(point[0] * 8, point[1] * 8);
    }
    for (const std::set<int>& hit : parts) EXPECT_EQ(hit.size(), 64);
    EXPECT_EQ(squares.size(), 64);
  }
  EXPECT_NE(Sobol(kDimensions, 6).At(0), sobol.At(0));
}

TEST(Visited, FindsTheLastFreePointAndThenGivesUp) {
  const BoxDomain domain = BoxDomain().Choice(2).Integer(30).When(0, 1);
  Random random(1);
  Visited visited;
  std::vector<Sample> history;
  const Coordinates first = domain.AtFractions(std::vector{0.0, 0.0});
  while (history.size() < 31) {
    Coordinates x = visited.Avoid(first, domain, random);
    EXPECT_FALSE(visited.Contains(x));
    history.push_back({.x = std::move(x)});
    visited.Update(history);
  }
  EXPECT_TRUE(visited.Contains(visited.Avoid(first, domain, random)));
}

TEST(SpacingsNear, MeasuresOnlyOrderedLevels) {
  const BoxDomain domain = BoxDomain().Integer(10).Continuous().Choice(4).Integer(2);
  EXPECT_THAT(SpacingsNear({0.95, 0.5, 3, 0.25}, domain),
              ElementsAre(DoubleNear(0.1, 1e-12), 0, 0, 0.5));
}

TEST(NonDominatedRanks, AgreeWithTheDefinition) {
  Random random(2);
  for (size_t objectives = 1; objectives <= 4; ++objectives) {
    std::vector<std::vector<double>> losses(60);
    for (std::vector<double>& some : losses) {
      while (some.size() < objectives) some.push_back(random.Below(5));
    }
    const std::vector<std::span<const double>> views(losses.begin(), losses.end());
    const std::vector<int> ranks = NonDominatedRanks(views);
    for (size_t i = 0; i < losses.size(); ++i) {
      int expected = 0;
      for (size_t j = 0; j < losses.size(); ++j) {
        if (Dominates(losses[j], losses[i])) expected = std::max(expected, ranks[j] + 1);
      }
      EXPECT_EQ(ranks[i], expected);
    }
  }
}

TEST(Ranking, TakesInLateResultsAndLeavesOutFailures) {
  std::vector<Sample> history = {{.losses = {3}}, {}, {.losses = {NAN}}, {.losses = {2}}};
  Ranking ranking(10);
  ranking.Update(history);
  EXPECT_EQ(ranking.running(), 1);
  history[1].losses = {2.5};
  ranking.Update(history);
  EXPECT_THAT(ranking.Best(history, ranking.size()), ElementsAre(3, 1, 0));
}

TEST(Ranking, GivesTheSameBestWhenItForgetsThoseThatCannotBe) {
  constexpr size_t kBest = 12;
  constexpr size_t kSamples = 400;
  for (const size_t objectives : {2, 3}) {
    Random random(7, objectives);
    std::vector<Sample> history;
    Ranking forgetful(kBest);
    while (history.size() < kSamples) {
      // Objectives that mostly agree give many thin fronts.
      std::vector<double> losses = random.Uniforms(objectives);
      const double shared = 10 * random.Uniform();
      for (double& loss : losses) loss += shared;
      history.push_back({.losses = losses});
      forgetful.Update(history);
      if (history.size() % 50 != 0) continue;
      Ranking whole(kSamples);
      whole.Update(history);
      EXPECT_EQ(forgetful.Best(history, kBest), whole.Best(history, kBest)) << history.size();
    }
  }
}

TEST(Ranking, PrefersTheEndsAndTheGapsOfAFront) {
  const std::vector<Sample> history = {{.losses = {9, 9}},     {.losses = {0, 1e300}},
                                       {.losses = {0.1, 7.9}}, {.losses = {0.2, 7.8}},
                                       {.losses = {4, 4}},     {.losses = {8, 0}}};
  Ranking ranking(10);
  ranking.Update(history);
  EXPECT_THAT(ranking.Best(history, 2), UnorderedElementsAre(1, 5));
  EXPECT_THAT(ranking.Best(history, 4), UnorderedElementsAre(1, 5, 2, 4));
  EXPECT_EQ(ranking.Best(history, 6).back(), 0);
}

}  // namespace
}  // namespace covey::head
