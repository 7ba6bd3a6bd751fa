#include "head/optimize/optimizer.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "head/optimize/sampling.h"
#include "tests/support/box_domain.h"

namespace covey::head {
namespace {

using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

struct Method {
  const char* name;
  std::unique_ptr<Optimizer> (*make)(const Domain&, const OptimizerOptions&);
  OptimizerOptions options;
};

void PrintTo(const Method& method, std::ostream* out) { *out << method.name; }

const Method kTpe{"tpe", MakeTpe};
const Method kCmaEs{"cmaes", MakeCmaEs};

double Square(double x) { return x * x; }

// Lowest at 0.8, 0.2, 0.8 and so on. In four dimensions, 200 random points come within about 0.03.
std::vector<double> Bowl(const Coordinates& x) {
  double loss = 0;
  for (size_t i = 0; i < x.size(); ++i) loss += Square(x[i] - (i % 2 == 0 ? 0.8 : 0.2));
  return {loss};
}

// The median over some seeds of the lowest loss.
double UsualLoss(const Method& method, const Domain& domain, const LossFunction& losses, int count,
                 size_t parallel = 1) {
  std::vector<double> lowest;
  for (OptimizerOptions options = method.options; options.seed < 5; ++options.seed) {
    lowest.push_back(
        LowestLoss(RunOptimizer(*method.make(domain, options), losses, count, parallel)));
  }
  std::ranges::sort(lowest);
  return lowest[2];
}

class EachOptimizer : public ::testing::TestWithParam<Method> {
 protected:
  static std::unique_ptr<Optimizer> Make(const Domain& domain) {
    return GetParam().make(domain, GetParam().options);
  }
};

INSTANTIATE_TEST_SUITE_P(Methods, EachOptimizer,
                         ::testing::Values(kTpe,
                                           Method{"univariate", MakeTpe, {.multivariate = false}},
                                           kCmaEs),
                         ::testing::PrintToStringParamName());

TEST_P(EachOptimizer, FindsTheBottomOfABowl) {
  EXPECT_LT(UsualLoss(GetParam(), BoxDomain().Continuous(4), Bowl, 200), 1e-3);
  EXPECT_LT(UsualLoss(GetParam(), BoxDomain().Continuous(1), Bowl, 60), 1e-4);
}

TEST_P(EachOptimizer, LearnsWithManyTrialsInFlight) {
  EXPECT_LT(UsualLoss(GetParam(), BoxDomain().Continuous(4), Bowl, 800, 50), 1e-3);
}

TEST_P(EachOptimizer, ReachesABestValueOnABound) {
  const auto slope = [](const Coordinates& x) { return std::vector{x[0] + (1 - x[1])}; };
  EXPECT_EQ(UsualLoss(GetParam(), BoxDomain().Continuous(2), slope, 200), 0);
}

TEST_P(EachOptimizer, FindsTheBestBranchAndLevel) {
  const BoxDomain domain =
      BoxDomain().Choice(3).Continuous().When(0, 0).Continuous().When(0, 2).Integer(12).Choice(4);
  const auto losses = [](const Coordinates& x) {
    EXPECT_EQ(std::isnan(x[1]), x[0] != 0);
    const double branch = x[0] == 0   ? 0.3 + Square(x[1] - 0.5)
                          : x[0] == 1 ? 0.4
                                      : Square(x[2] - 0.7);
    return std::vector{branch + 0.05 * std::abs(BoxDomain::Level(x[3], 12) - 9) +
                       0.2 * (x[4] != 1)};
  };
  EXPECT_LT(UsualLoss(GetParam(), domain, losses, 200), 1e-3);
}

TEST_P(EachOptimizer, GoesByTheOrderOfLossesAlone) {
  const BoxDomain domain = BoxDomain().Continuous(3);
  const auto wild = [](const Coordinates& x) {
    const double loss = Bowl(x)[0];
    return std::vector{loss > 0.3 ? loss * 1e307 : loss < 0.01 ? -1e290 / loss : loss};
  };
  EXPECT_EQ(RunOptimizer(*Make(domain), wild, 120).back().x,
            RunOptimizer(*Make(domain), Bowl, 120).back().x);
}

TEST_P(EachOptimizer, KeepsAwayFromFailures) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  const auto losses = [](const Coordinates& x) {
    return x[0] < 0.6 ? std::vector<double>{NAN} : Bowl(x);
  };
  const std::vector<Sample> history = RunOptimizer(*Make(domain), losses, 150);
  EXPECT_LT(LowestLoss(history), 1e-3);
  EXPECT_LT(std::count_if(history.begin() + 50, history.end(),
                          [](const Sample& sample) { return std::isnan(sample.losses[0]); }),
            15);
}

TEST_P(EachOptimizer, KeepsLookingWhenThereIsNothingToLearn) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  for (const double loss : {1.0, static_cast<double>(NAN)}) {
    std::set<std::pair<bool, bool>> quarters;
    const auto history =
        RunOptimizer(*Make(domain), [&](const auto&) { return std::vector{loss}; }, 300);
    for (const Sample& sample : std::span(history).last(200)) {
      quarters.emplace(sample.x[0] < 0.5, sample.x[1] < 0.5);
    }
    EXPECT_EQ(quarters.size(), 4) << loss;
  }
}

TEST_P(EachOptimizer, UsesUpAFiniteDomainWithoutRepeats) {
  for (const BoxDomain& domain :
       {BoxDomain().Integer(5).Integer(4).Choice(3), BoxDomain().Choice(60)}) {
    std::set<Coordinates> points;
    for (const Sample& sample : RunOptimizer(*Make(domain), Bowl, 60, 3)) points.insert(sample.x);
    EXPECT_EQ(points.size(), 60);
  }
}

TEST_P(EachOptimizer, DependsOnTheHistoryAlone) {
  const BoxDomain domain = BoxDomain().Continuous(2).Integer(9).Choice(2).Continuous().When(3, 1);
  const std::unique_ptr<Optimizer> old = Make(domain);
  std::vector<Sample> history;
  Random random(4);
  while (history.size() < 150) {
    // Trials finish in any order, and some proposals are dropped.
    for (Sample& sample : history) {
      if (sample.losses.empty() && random.Uniform() < 0.2)
        sample.losses = Bowl({sample.x[0], sample.x[2]});
    }
    const Proposal proposal = old->Propose(history);
    const Proposal anew = Make(domain)->Propose(history);
    ASSERT_THAT(anew.x, Pointwise(NanSensitiveDoubleEq(), proposal.x)) << history.size();
    ASSERT_EQ(anew.note, proposal.note);
    if (random.Uniform() < 0.8) history.push_back({.x = proposal.x, .note = proposal.note});
  }
}

TEST_P(EachOptimizer, TakesOverAHistoryWithOtherNotes) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  Random random(5);
  std::vector<Sample> history;
  for (const char* note : {"", "x", "cma 0", "cma 99", "cma 1 1 1", "cma", "cma ", "cmaes -1 z",
                           "cma 99999999999999999999999"}) {
    const Coordinates x = random.Uniforms(2);
    history.push_back({.x = x, .losses = Bowl(x), .note = note});
  }
  EXPECT_LT(LowestLoss(RunOptimizer(*Make(domain), Bowl, 120, 1, history)), 1e-4);
}

TEST(Tpe, SpreadsItsStartupTrialsEvenly) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  std::set<int> parts;
  for (const Sample& sample : RunOptimizer(*MakeTpe(domain, {.startup_trials = 32}), Bowl, 32)) {
    parts.insert(sample.x[0] * 32);
  }
  EXPECT_EQ(parts.size(), 32);
  EXPECT_LT(UsualLoss({"", MakeTpe, {.startup_trials = 0}}, domain, Bowl, 100), 1e-3);
}

// How many of 200 seeds put the next point left of the middle. The good samples are on both sides.
int ProposalsOnTheLeft(const std::vector<Sample>& more) {
  const BoxDomain domain = BoxDomain().Continuous(1);
  std::vector<Sample> history = {{.x = {0.25}, .losses = {0}}, {.x = {0.75}, .losses = {0.1}}};
  for (int i = 0; i < 12; ++i) history.push_back({.x = {(i + 0.5) / 12 + 1e-6}, .losses = {1}});
  history.insert(history.end(), more.begin(), more.end());
  int left = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    left +=
        MakeTpe(domain, {.seed = seed, .good_fraction = 0.1})->Propose(history).x[0] < 0.5 ? 1 : 0;
  }
  return left;
}

TEST(Tpe, KeepsAwayFromRunningTrials) {
  std::vector<Sample> running(200);
  for (int i = 0; i < 200; ++i) running[i].x = {i / 400.0};
  EXPECT_GT(ProposalsOnTheLeft({}), 180);
  EXPECT_LT(ProposalsOnTheLeft(running), 100);
}

TEST(Tpe, CoversTheFrontOfSeveralObjectives) {
  const BoxDomain domain = BoxDomain().Continuous(4);
  const auto losses = [](const Coordinates& x) {
    const double off_front = Bowl({x[1], x[2], x[3]})[0];
    return std::vector{x[0] + off_front, 1000 * (1 - x[0] + off_front)};
  };
  std::set<int> parts;
  for (const Sample& sample : RunOptimizer(*MakeTpe(domain, {.objectives = 2}), losses, 400)) {
    if (sample.losses[0] - sample.x[0] < 0.01) parts.insert(std::min(sample.x[0] * 10, 9.0));
  }
  EXPECT_GE(parts.size(), 9);
}

TEST(CmaEs, LearnsANarrowSlantedValley) {
  const auto valley = [](const Coordinates& x) {
    return std::vector{1e4 * Square(x[0] - x[1] - 0.1) + 1e4 * Square(x[1] - x[2]) +
                       Square(x[0] + x[1] + x[2] - 2)};
  };
  EXPECT_LT(UsualLoss(kCmaEs, BoxDomain().Continuous(3), valley, 1000), 1e-10);
}

TEST(CmaEs, StartsAtTheBestPointGiven) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  const std::vector<Sample> given = {{.x = {0.9, 0.1}, .losses = {1}},
                                     {.x = {0.1, 0.9}, .losses = {2}}};
  const Coordinates x = MakeCmaEs(domain, {.sigma = 0.01})->Propose(given).x;
  EXPECT_NEAR(x[0], 0.9, 0.04);
  EXPECT_NEAR(x[1], 0.1, 0.04);
}

TEST(CmaEs, StillMovesLevelsWhenItsStepsAreTiny) {
  const auto losses = [](const Coordinates& x) {
    return std::vector{std::abs(BoxDomain::Level(x[0], 10) - 1) + Square(x[1] - 0.5)};
  };
  EXPECT_LT(UsualLoss({"", MakeCmaEs, {.sigma = 1e-3}}, BoxDomain().Integer(10).Continuous(),
                      losses, 200),
            0.01);
}

TEST(CmaEs, RestartsOutOfAShallowValley) {
  const BoxDomain domain = BoxDomain().Continuous(2);
  const auto two_valleys = [](const Coordinates& x) {
    return std::vector{std::min(0.05 + 4 * (Square(x[0] - 0.5) + Square(x[1] - 0.5)), Bowl(x)[0])};
  };
  const auto usual_loss = [&](OptimizerOptions::Restarts restarts) {
    return UsualLoss({"", MakeCmaEs, {.sigma = 0.01, .restarts = restarts}}, domain, two_valleys,
                     3000);
  };
  EXPECT_NEAR(usual_loss(OptimizerOptions::Restarts::kNone), 0.05, 1e-9);
  EXPECT_LT(usual_loss(OptimizerOptions::Restarts::kGrowing), 1e-9);
  EXPECT_LT(usual_loss(OptimizerOptions::Restarts::kAlternating), 1e-9);
}

}  // namespace
}  // namespace covey::head
