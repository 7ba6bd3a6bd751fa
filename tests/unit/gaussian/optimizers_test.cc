#include "head/gaussian/optimizers.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "head/optimize/sampling.h"
#include "tests/support/box_domain.h"

namespace covey::head {
namespace {

using History = std::vector<Sample>;
using Loss = std::function<double(const Coordinates&)>;

constexpr double kFailed = std::numeric_limits<double>::quiet_NaN();

double Squared(double x) { return x * x; }

// 0 at (0.3, 0.8, 0.3, ...).
double Bowl(const Coordinates& x) {
  double sum = 0;
  for (size_t i = 0; i < x.size(); ++i) sum += Squared(x[i] - (i % 2 == 0 ? 0.3 : 0.8));
  return sum;
}

LossFunction Single(const Loss& loss) {
  return [loss](const Coordinates& x) { return std::vector{loss(x)}; };
}

History Search(const Domain& domain, const Loss& loss, int count,
               const OptimizerOptions& options = {}, History history = {}) {
  return RunOptimizer(*MakeGaussianProcess(domain, options), Single(loss), count,
                      options.parallel.value_or(1), std::move(history));
}

// Over five seeds, since the course of one search may differ from machine to machine.
double Median(const std::function<double(uint64_t seed)>& figure) {
  std::vector<double> figures(5);
  for (size_t seed = 0; seed < figures.size(); ++seed) figures[seed] = figure(seed);
  std::ranges::sort(figures);
  return figures[2];
}

double MedianLowest(const Domain& domain, const Loss& loss, int count) {
  return Median([&](uint64_t seed) {
    return LowestLoss(Search(domain, loss, count, {.seed = seed, .budget = count}));
  });
}

std::vector<Coordinates> PointsOf(std::span<const Sample> history) {
  std::vector<Coordinates> points;
  for (const Sample& sample : history) points.push_back(sample.x);
  return points;
}

size_t DistinctPoints(const History& history) {
  const std::vector<Coordinates> points = PointsOf(history);
  return std::set(points.begin(), points.end()).size();
}

TEST(GaussianProcess, FindsTheBottomOfASlantedValleyWithWallsOfAnyHeight) {
  const auto valley = [](const Coordinates& x) {
    return std::expm1(20 * Squared(x[0] + x[1] - 1) + Squared(x[0] - 0.2) + Squared(x[2] - x[1]));
  };
  EXPECT_LT(MedianLowest(BoxDomain().Continuous(3), valley, 60), 1e-4);
}

TEST(GaussianProcess, FindsTheDeepestOfManyHollows) {
  // Any other hollow is above 0.035.
  const auto washboard = [](const Coordinates& x) {
    return Bowl(x) +
           0.2 * (Squared(std::sin(16 * (x[0] - 0.3))) + Squared(std::sin(16 * (x[1] - 0.8))) +
                  Squared(std::sin(16 * (x[2] - 0.3))));
  };
  EXPECT_LT(MedianLowest(BoxDomain().Continuous(3), washboard, 70), 0.01);
}

TEST(GaussianProcess, LeavesAValleyThatItKnowsForADeeperOne) {
  const auto two_wells = [](const Coordinates& x) {
    const double other = Squared(x[0] - 0.8) + Squared(x[1] - 0.25) + Squared(x[2] - 0.75);
    return -std::exp(-8 * Bowl(x)) - 1.2 * std::exp(-20 * other);
  };
  const double lowest = Median([&](uint64_t seed) {
    const Coordinates shallow = {0.3, 0.8, 0.3};
    return LowestLoss(Search(BoxDomain().Continuous(3), two_wells, 70, {.seed = seed},
                             {{.x = shallow, .losses = {two_wells(shallow)}}}));
  });
  EXPECT_LT(lowest, -1.19);
}

TEST(GaussianProcess, SolvesASpaceOfChoicesIntegersAndConditions) {
  BoxDomain domain;
  domain.Choice(3).Continuous().When(0, 0).Integer(20).When(0, 2).Continuous().Choice(4);
  const auto loss = [](const Coordinates& x) {
    EXPECT_EQ(std::isnan(x[1]), x[0] != 0);
    EXPECT_EQ(std::isnan(x[2]), x[0] != 2);
    const double shared = Squared(x[3] - 0.7) + (x[4] == 1 ? 0 : 0.2);
    if (x[0] == 2) return shared + 0.005 * Squared(BoxDomain::Level(x[2], 20) - 13);
    return shared + (x[0] == 0 ? 0.1 + Squared(x[1] - 0.4) : 0.3);
  };
  EXPECT_LT(MedianLowest(domain, loss, 50), 1e-3);
}

TEST(GaussianProcess, AveragesOverNoise) {
  const double true_loss = Median([](uint64_t seed) {
    Random noise(seed, 99);
    const auto noisy = [&](const Coordinates& x) { return Bowl(x) + 0.05 * noise.Normal(); };
    const History history = Search(BoxDomain().Continuous(3), noisy, 60, {.seed = seed});
    return Bowl(std::ranges::min(history, {}, &Sample::losses).x);
  });
  EXPECT_LT(true_loss, 0.025);
}

TEST(GaussianProcess, KeepsOutOfWhereTrialsFail) {
  const double failures = Median([](uint64_t seed) {
    // Blind trials would fail 20 times.
    const auto loss = [](const Coordinates& x) { return x[0] > 0.5 ? kFailed : Bowl(x); };
    return std::ranges::count_if(Search(BoxDomain().Continuous(3), loss, 40, {.seed = seed}),
                                 [](const Sample& sample) { return sample.x[0] > 0.5; });
  });
  EXPECT_LT(failures, 10);
}

TEST(GaussianProcess, GoesUpToTheEdgeWhenTheSlopeLeadsIntoFailure) {
  const auto loss = [](const Coordinates& x) { return x[1] > 0.5 ? kFailed : Bowl(x); };
  EXPECT_NEAR(MedianLowest(BoxDomain().Continuous(2), loss, 40), Bowl({0.3, 0.5}), 0.01);
}

TEST(GaussianProcess, IsNotBlindedByWildLosses) {
  int trial = 0;
  const auto loss = [&](const Coordinates& x) { return ++trial % 4 == 0 ? 1e300 : Bowl(x); };
  EXPECT_LT(MedianLowest(BoxDomain().Continuous(3), loss, 40), 1e-4);
}

TEST(GaussianProcess, WorksInAnyUnit) {
  for (const double unit : {1e-300, 1e300}) {
    const auto loss = [&](const Coordinates& x) { return unit * Bowl(x); };
    EXPECT_LT(LowestLoss(Search(BoxDomain().Continuous(2), loss, 25)) / unit, 1e-4);
  }
}

TEST(GaussianProcess, ProposesNewPointsWhateverTheLosses) {
  constexpr double kMost = std::numeric_limits<double>::max();
  const std::vector<std::vector<double>> cycles = {
      {1}, {kFailed}, {0, 0, 0, 1}, {kMost, -kMost}, {1, 2, 3, -1e300, 4}, {0, 5e-324, 1, kMost}};
  for (const std::vector<double>& cycle : cycles) {
    size_t trial = 0;
    const auto loss = [&](const Coordinates& x) {
      EXPECT_TRUE(x[0] >= 0 && x[0] <= 1 && x[1] >= 0 && x[1] <= 1);
      return cycle[trial++ % cycle.size()];
    };
    EXPECT_EQ(DistinctPoints(Search(BoxDomain().Continuous(2), loss, 40)), 40);
  }
}

TEST(GaussianProcess, UsesUpASmallDomainBeforeItRepeats) {
  for (const int parallel : {1, 5}) {
    const History history =
        Search(BoxDomain().Integer(5).Choice(3).Integer(2), Bowl, 33, {.parallel = parallel});
    EXPECT_EQ(DistinctPoints({history.begin(), history.begin() + 30}), 30);
  }
}

TEST(GaussianProcess, SpreadsTrialsThatRunAtOnce) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  History history = Search(domain, Bowl, 10);
  history = Search(domain, Bowl, 64, {.parallel = 64}, history);
  for (size_t i = 10; i < history.size(); ++i) {
    for (size_t j = 10; j < i; ++j) {
      const Coordinates& a = history[i].x;
      EXPECT_GT(std::hypot(a[0] - history[j].x[0], a[1] - history[j].x[1]), 0.01);
    }
  }
  EXPECT_LT(LowestLoss(Search(domain, Bowl, 48, {.parallel = 8})), 1e-4);
}

TEST(GaussianProcess, TakesLossesThatWereCutShortAsRoughGuides) {
  const BoxDomain domain = BoxDomain().Continuous(3);
  const double lowest = Median([&](uint64_t seed) {
    const auto optimizer = MakeGaussianProcess(domain, {.seed = seed});
    Random shortfall(seed, 99);
    History history;
    for (int trial = 0; trial < 40; ++trial) {
      const Coordinates x = optimizer->Propose(history).x;
      const bool cut = trial % 2 == 0;
      history.push_back({x, {Bowl(x) + (cut ? shortfall.Uniform() : 0)}, cut});
    }
    return LowestLoss(history);
  });
  EXPECT_LT(lowest, 1e-3);
}

TEST(GaussianProcess, CoversTheParetoFrontOfObjectivesOnDifferentScales) {
  // The front is where x[1] is 0.6.
  const auto losses = [](const Coordinates& x) {
    const double off = 5 * Squared(x[1] - 0.6);
    return std::vector{x[0] + off, 1000 * (1 - Squared(x[0]) + off)};
  };
  const BoxDomain domain = BoxDomain().Continuous(2);
  std::set<double> fifths;
  int on_front = 0;
  for (const Sample& sample :
       RunOptimizer(*MakeGaussianProcess(domain, {.objectives = 2}), losses, 70)) {
    if (std::abs(sample.x[1] - 0.6) > 0.03) continue;
    ++on_front;
    fifths.insert(BoxDomain::Level(sample.x[0], 5));
  }
  EXPECT_GT(on_front, 35);
  EXPECT_EQ(fifths.size(), 5);
}

TEST(GaussianProcess, ConvergesWithEachAcquisition) {
  using enum OptimizerOptions::Acquisition;
  std::set<std::vector<Coordinates>> courses;
  for (const auto kind : {kExpectedImprovement, kProbabilityOfImprovement, kLowerBound}) {
    const History history = Search(BoxDomain().Continuous(3), Bowl, 35, {.acquisition = kind});
    EXPECT_LT(LowestLoss(history), 1e-3);
    courses.insert(PointsOf(history));
  }
  EXPECT_EQ(courses.size(), 3);
}

TEST(GaussianProcess, IgnoresLossesForAsManyTrialsAsItIsTold) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  const History down = Search(domain, Bowl, 21, {.startup_trials = 20});
  const History up =
      Search(domain, [](const Coordinates& x) { return -Bowl(x); }, 21, {.startup_trials = 20});
  EXPECT_EQ(PointsOf(std::span(down).first(20)), PointsOf(std::span(up).first(20)));
  EXPECT_NE(down.back().x, up.back().x);
}

TEST(GaussianProcess, RepeatsItselfForOneSeedOnly) {
  const auto course = [](uint64_t seed) {
    return PointsOf(Search(BoxDomain().Continuous(2).Choice(3), Bowl, 25, {.seed = seed}));
  };
  EXPECT_EQ(course(1), course(1));
  EXPECT_NE(course(1), course(2));
}

TEST(GaussianProcess, GoesOnFromTheHistoryAlone) {
  const BoxDomain domain = BoxDomain().Continuous(3);
  History history;
  for (int trial = 0; trial < 30; ++trial) history = Search(domain, Bowl, 1, {}, history);
  EXPECT_LT(LowestLoss(history), 1e-4);
}

TEST(GaussianProcess, ImprovesOnALongHistoryAndOnAThousandAxes) {
  for (const auto& [axes, trials] : {std::pair{5, 10'000}, std::pair{1000, 200}}) {
    const BoxDomain domain = BoxDomain().Continuous(axes);
    const auto loss = [](const Coordinates& x) { return Bowl({x.begin(), x.begin() + 5}); };
    Random random(3);
    History history(trials);
    for (Sample& sample : history) {
      sample.x = random.Uniforms(axes);
      sample.losses = {loss(sample.x)};
    }
    const History longer = Search(domain, loss, 6, {}, history);
    // A point at random has 0.75 on average.
    EXPECT_LT(LowestLoss(std::span(longer).last(6)), axes == 5 ? LowestLoss(history) : 0.2);
  }
}

TEST(Auto, IsTheGaussianProcessInAShortSearch) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  EXPECT_EQ(PointsOf(RunOptimizer(*MakeAuto(domain, {}), Single(Bowl), 20)),
            PointsOf(Search(domain, Bowl, 20)));
}

TEST(Auto, LeavesMostOfALongSearchToTpe) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  const auto by_gaussian = [&](int64_t budget, int trials) {
    History history = RunOptimizer(*MakeTpe(domain, {}), Single(Bowl), trials);
    history = RunOptimizer(*MakeAuto(domain, {.budget = budget}), Single(Bowl), 7, 1, history);
    return std::ranges::count(history, "gp", &Sample::note);
  };
  EXPECT_EQ(by_gaussian(2000, 400), 7);
  EXPECT_EQ(by_gaussian(2000, 1000), 1);
  EXPECT_EQ(by_gaussian(100'000, 400), 1);
}

}  // namespace
}  // namespace covey::head
