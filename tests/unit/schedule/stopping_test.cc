// The schedulers that look at each trial as it comes: ASHA, and the median and mean rules.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <gmock/gmock.h>

#include "head/optimize/sampling.h"
#include "head/schedule/running_quantile.h"
#include "tests/unit/schedule/sweep.h"

namespace covey::head {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Kind = TrialScheduler::Order::Kind;

// A sweep in which each trial has the same loss at every step.
Sweep::Script Flat(const std::string& experiment, const std::vector<double>& losses) {
  return {.experiment = experiment,
          .trials = static_cast<int>(losses.size()),
          .loss = [losses](int64_t id, int64_t, double) { return losses[id - 1]; }};
}

TEST(RunningQuantile, InterpolatesBetweenTheSortedNumbers) {
  for (const double fraction : {0.0, 0.25, 1 / 3.0, 0.5, 1.0}) {
    RunningQuantile quantile(fraction);
    std::vector<double> numbers;
    for (Random random(1); numbers.size() < 50;) {
      quantile.Add(numbers.emplace_back(random.Below(30)));
      std::ranges::sort(numbers);
      const double place = fraction * static_cast<double>(numbers.size() - 1);
      const double below = numbers[std::floor(place)];
      EXPECT_NEAR(quantile.Get(),
                  below + (numbers[std::ceil(place)] - below) * (place - std::floor(place)), 1e-12);
    }
  }
}

TEST(Asha, StopsWhatIsWorseThanTheCutoffOfEarlierTrials) {
  // The cutoffs at the first rung are 4, 4.5, 3 and 3.
  Sweep sweep(Flat("scheduler { asha {} }", {4, 6, 2, 3, 3}));
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(10, 1, 10, 4, 1));
  EXPECT_EQ(sweep.trial(2).state(), v1::Trial::STOPPED);
  EXPECT_EQ(sweep.trial(4).reason(),
            "was stopped at step 4, since its loss of 3 was not in the best 25%");
}

TEST(Asha, LetsEqualsPass) {
  EXPECT_THAT(Sweep(Flat("scheduler { asha {} }", {0.1, 0.1, 0.1, 0.1})).Run().LastSteps(),
              Each(10));
}

TEST(Asha, SpeaksOfAMaximizedMetricAsItWasReported) {
  Sweep sweep(
      Flat("objective { maximize: 'accuracy' } "
           "scheduler { asha { grace_period: 2 reduction_factor: 3 } }",
           {-0.9, -0.5}));
  EXPECT_EQ(sweep.Run().trial(2).reason(),
            "was stopped at step 2, since its accuracy of 0.5 was not in the best 33.3%");
}

TEST(Asha, UnusableLossesRankLastAndSpoilNoCutoff) {
  Sweep sweep(Flat("scheduler { asha {} }", {NAN, 2, -HUGE_VAL, HUGE_VAL, NAN, 1, 3}));
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(10, 10, 1, 1, 1, 10, 1));
  EXPECT_EQ(sweep.trial(3).reason(), "was stopped at step 1, since it had no finite loss");
}

TEST(Asha, ATrialSucceedsAtTheMaxTime) {
  Sweep sweep(Flat("scheduler { asha { max_time: 4 } }", {2, 1}));
  EXPECT_THAT(sweep.Run().LastSteps(), Each(4));
  EXPECT_EQ(sweep.trial(1).state(), v1::Trial::SUCCEEDED);
  EXPECT_THAT(
      Sweep(Flat("scheduler { asha { max_time: 4 finishes: true } }", {2, 1})).Run().LastSteps(),
      Each(10));
}

TEST(Asha, LaterBracketsAreSmallerAndMorePatient) {
  std::vector<double> losses(1000);
  std::iota(losses.begin(), losses.end(), 0);
  const std::vector<int64_t> steps =
      Sweep(Flat("scheduler { asha { brackets: 2 } }", losses)).Run().LastSteps();
  EXPECT_EQ(std::ranges::count(steps, 10), 2);
  EXPECT_NEAR(std::ranges::count(steps, 4), 1000 / (1 + M_E), 50);
  EXPECT_EQ(std::ranges::count(steps, 1) + std::ranges::count(steps, 4), 998);
}

TEST(Asha, ATrialThatRunsAgainEntersNoRungTwice) {
  Sweep::Script script = Flat("scheduler { asha {} }", {5, 1});
  script.saves_every = 0;
  script.crashes = {{1, 6}};
  EXPECT_THAT(Sweep(script).Run().RetryFailed().LastSteps(), Each(10));
}

TEST(MedianRule, StopsATrialWhoseBestIsWorseThanTheMedianOfTheMeans) {
  // Each loss falls by 1 a step, so at step 3 the means since step 2 are 7.5, 17.5 and 47.5.
  const std::vector<double> starts = {10, 20, 50, 21, 17};
  Sweep sweep({.experiment = "scheduler { median { grace_period: 2 } }",
               .trials = 5,
               .loss = [&](int64_t id, int64_t step, double) { return starts[id - 1] - step; },
               .saves_every = 0});
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(10, 10, 10, 2, 10));
  EXPECT_EQ(sweep.trial(4).reason(),
            "was stopped at step 2, since its best loss of 19 was worse than the median of 18");
}

TEST(MedianRule, UnusableLossesRankLastAndSpoilNoMean) {
  Sweep::Script script =
      Flat("scheduler { median { min_trials: 1 } }", {NAN, 0.1, -HUGE_VAL, 0.1, 0.2});
  script.saves_every = 0;
  EXPECT_THAT(Sweep(script).Run().LastSteps(), ElementsAre(10, 10, 1, 10, 1));
}

TEST(MedianRule, StillJudgesLongTrials) {
  // The second is good at first, and then the first overtakes it.
  Sweep sweep({.experiment = "scheduler { median { min_trials: 1 } }",
               .trials = 2,
               .steps = 50'000,
               .loss = [](int64_t id, int64_t step, double) { return id == 1 ? -step : -1000; },
               .saves_every = 0});
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(50'000, 2048));
}

TEST(MedianRule, TrialsTakeTurnsUntilEnoughHaveComeAsFar) {
  Sweep sweep(Flat("scheduler { median { min_trials: 2 min_time_slice: 3 } }", {1, 2, 3}));
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(10, 10, 1));
  EXPECT_EQ(sweep.Orders(Kind::kYield).front().reason,
            "makes room at step 3, since too few trials have come that far");
  EXPECT_EQ(sweep.steps_made(), 21);
}

TEST(MedianRule, PausedTrialsGoOnOnceNothingElseIsLeft) {
  Sweep::Script script = Flat("scheduler { median { min_trials: 1 pauses: true } }", {1, 2, 3});
  script.slots = 3;
  Sweep sweep(script);
  EXPECT_THAT(sweep.Run().LastSteps(), Each(10));
  EXPECT_THAT(sweep.Orders(Kind::kPause), SizeIs(2));
  EXPECT_THAT(sweep.Orders(Kind::kStop), IsEmpty());
}

TEST(MeanRule, LooksOnceAgainstTheMeanOfThoseThatSucceeded) {
  // The cutoff is 4 for the fourth and the fifth, where the median would be 2.
  Sweep sweep(Flat("scheduler { mean {} }", {1, 2, 9, 4.5, 4, NAN}));
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(10, 10, 10, 4, 10, 4));
  EXPECT_EQ(sweep.trial(4).reason(),
            "was stopped at step 4, since its best loss of 4.5 was worse than the mean of 4");
}

TEST(MeanRule, NeverStopsATrialThatBeganBeforeEnoughHadSucceeded) {
  Sweep::Script script = Flat("scheduler { mean { min_trials: 1 } }", {1, 1, 9, 9, 9});
  script.slots = 2;
  script.crashes = {{1, 8}};
  EXPECT_THAT(Sweep(script).Run().LastSteps(), ElementsAre(7, 10, 10, 4, 4));
}

}  // namespace
}  // namespace covey::head
