// The schedulers under which trials wait for each other, and what holds for every scheduler.

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "head/optimize/sampling.h"
#include "tests/unit/schedule/sweep.h"
#include "tests/unit/spec/experiments.h"

namespace covey::head {
namespace {

using ::testing::AnyOf;
using ::testing::DoubleEq;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Kind = TrialScheduler::Order::Kind;

// Its brackets hold 3, 5 and 9 trials, with rungs at none, at 3, and at 1 and 3.
constexpr const char* kHyperBand = "scheduler { hyperband { max_time: 9 } }";

double LaterIsBetter(int64_t id, int64_t /*step*/, double /*weight*/) { return -id; }
double HeavierIsBetter(int64_t /*id*/, int64_t /*step*/, double weight) { return -weight; }

TEST(HyperBand, CutsEachBracketAtItsRungs) {
  for (const size_t slots : {1, 4, 20}) {
    Sweep sweep({.experiment = kHyperBand, .trials = 17, .slots = slots, .loss = LaterIsBetter});
    EXPECT_THAT(sweep.Run().LastSteps(),
                ElementsAre(9, 9, 9, 3, 3, 3, 9, 9, 1, 1, 1, 1, 1, 1, 3, 3, 9));
    EXPECT_EQ(sweep.steps_made(), 75);
    EXPECT_EQ(sweep.trial(4).reason(),
              "was stopped at step 3, since its loss of -4 was not in its bracket's best 2");
    EXPECT_EQ(sweep.trial(17).state(), v1::Trial::SUCCEEDED);
  }
}

TEST(HyperBand, TheLastToComeGoesOnWithoutAPause) {
  Sweep sweep({.experiment = kHyperBand, .trials = 8, .loss = LaterIsBetter});
  EXPECT_THAT(sweep.Run().Orders(Kind::kPause), SizeIs(4));
  EXPECT_THAT(sweep.Orders(Kind::kResume), SizeIs(1));
}

TEST(HyperBand, ABracketThatDoesNotFillEndsDespiteOneSlotAndACrash) {
  Sweep sweep({.experiment = kHyperBand, .trials = 7, .loss = LaterIsBetter, .crashes = {{7, 2}}});
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(9, 9, 9, 3, 9, 9, 1));
  EXPECT_EQ(sweep.RetryFailed().trial(7).step(), 9);
}

TEST(HyperBand, DoesNotWaitForASearcherThatWaitsForIt) {
  Sweep sweep({.experiment = kHyperBand,
               .trials = 6,
               .loss = LaterIsBetter,
               .searcher_waits_after_each = true});
  EXPECT_THAT(sweep.Run().LastSteps(), Each(9));
}

TEST(HyperBand, UnusableLossesRankLast) {
  const std::vector<double> losses = {0, 0, 0, -HUGE_VAL, 7, NAN, 8, 9};
  Sweep sweep({.experiment = kHyperBand, .trials = 8, .loss = [&](int64_t id, int64_t, double) {
                 return losses[id - 1];
               }});
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(9, 9, 9, 3, 9, 3, 9, 3));
}

TEST(HyperBand, LetsTheLastFinishIfAskedTo) {
  Sweep sweep({.experiment = "scheduler { hyperband { max_time: 3 finishes: true } }",
               .trials = 5,
               .loss = LaterIsBetter});
  EXPECT_THAT(sweep.Run().LastSteps(), ElementsAre(10, 10, 1, 1, 10));
}

std::string Pbt(const std::string& settings) {
  return absl::StrCat("scheduler { population { interval: 2 ", settings, " } }");
}

TEST(Population, ACloneHasTheWeightAndNearlyTheRateOfOneDonor) {
  Sweep sweep({.experiment = Pbt("synchronous: true resample_probability: 0"),
               .steps = 3,
               .loss = HeavierIsBetter});
  ASSERT_THAT(sweep.Run().Orders(Kind::kClone), SizeIs(1));
  const double rate = sweep.trial(1).parameters().values(0).value().real();
  EXPECT_THAT(rate, AnyOf(DoubleEq(4 * 1.2), DoubleEq(4 * 0.8)));
  EXPECT_DOUBLE_EQ(sweep.weight(1), 4 + 4 + rate);
  EXPECT_EQ(sweep.trial(1).reason(),
            "became a clone of trial 4 at step 2, since its loss of -2 was worse than that "
            "trial's -8");
}

TEST(Population, DoesBetterThanItsBestStartEvenInOneSlot) {
  for (const char* settings : {"", "synchronous: true"}) {
    Sweep sweep({.experiment = Pbt(settings), .steps = 40, .loss = HeavierIsBetter});
    EXPECT_THAT(sweep.Run().LastSteps(), Each(40));
    for (int id = 1; id <= 4; ++id) EXPECT_GT(sweep.weight(id), 4 * 40) << settings;
  }
}

TEST(Population, NoCloneGivesBeforeItHasALossOfItsOwn) {
  // The second becomes a clone of the first, which then ends. By its former loss, the second is
  // the best that is left when the third reports.
  struct Three final : TrialScheduler::Trials {
    const v1::Trial* Find(int64_t id) const override { return &trials.at(id); }
    bool OthersWait() const override { return false; }
    bool MoreMayCome() const override { return false; }

    std::map<int64_t, v1::Trial> trials;
  } three;
  const auto scheduler = MakeTrialScheduler(
      Completed("function {} client { prepares: true } objective { minimize: 'loss' } " + Pbt("")),
      three);
  // Returns the donor that it gets, or 0.
  const auto report = [&](int64_t id, int64_t step, double loss) {
    three.trials[id].mutable_checkpoint()->set_step(step);
    scheduler->OnReport(three.trials[id], step, loss);
    const std::vector<TrialScheduler::Order> orders = scheduler->TakeOrders();
    return orders.empty() ? 0 : orders[0].donor;
  };
  for (const int64_t id : {1, 2, 3}) {
    three.trials[id].set_id(id);
    scheduler->OnAdded(three.trials[id]);
  }
  EXPECT_EQ(report(1, 2, 10), 0);
  EXPECT_EQ(report(2, 4, 20), 1);
  scheduler->OnFinished(three.trials[1]);
  EXPECT_EQ(report(3, 2, 30), 0);
  EXPECT_EQ(report(2, 4, 5), 0);
  EXPECT_EQ(report(3, 4, 30), 2);
}

TEST(Population, NoTrialLosesItsWorkForWantOfACheckpoint) {
  for (const char* settings : {"", "synchronous: true"}) {
    Sweep sweep({.experiment = Pbt(settings), .loss = HeavierIsBetter, .saves_every = 0});
    EXPECT_EQ(sweep.Run().steps_made(), 40);
  }
}

TEST(Population, EveryUnusableLossIsReplacedAndNoneIsCopied) {
  const std::vector<double> losses = {NAN, -HUGE_VAL, 5, HUGE_VAL};
  Sweep sweep({.experiment = Pbt("synchronous: true quantile: 0.5"),
               .steps = 3,
               .loss = [&](int64_t id, int64_t, double) { return losses[id - 1]; }});
  ASSERT_THAT(sweep.Run().Orders(Kind::kClone), SizeIs(3));
  for (const TrialScheduler::Order& order : sweep.Orders(Kind::kClone)) EXPECT_EQ(order.donor, 3);
}

TEST(Population, LeavesAloneEqualsAndTheBurnIn) {
  Sweep equals({.experiment = Pbt(""), .slots = 4, .loss = [](auto...) { return 1.0; }});
  EXPECT_THAT(equals.Run().Orders(Kind::kClone), IsEmpty());
  Sweep early({.experiment = Pbt("burn_in: 11"), .slots = 4, .loss = HeavierIsBetter});
  EXPECT_THAT(early.Run().trace(), IsEmpty());
}

Sweep::Script RandomScript(const std::string& scheduler, uint64_t seed) {
  Random random(seed);
  Sweep::Script script{
      .experiment = absl::StrCat("scheduler { ", scheduler, " }"),
      .trials = static_cast<int>(1 + random.Below(20)),
      .slots = 1 + random.Below(5),
      .steps = 12,
      .loss =
          [seed](int64_t id, int64_t step, double) {
            Random noise(seed, id * 100 + step);
            return noise.Below(10) == 0 ? NAN : Random(seed, id).Uniform() + noise.Uniform();
          },
      .saves_every = static_cast<int64_t>(random.Below(6)),
      .searcher_waits_after_each = random.Below(8) == 0};
  for (int i = 0; i < 3; ++i) script.crashes.emplace(1 + random.Below(20), 1 + random.Below(12));
  return script;
}

TEST(EveryScheduler, EndsEveryTrialAndDecidesTheSameFromItsNotesAlone) {
  for (const char* scheduler :
       {"asha { brackets: 2 reduction_factor: 2 }", "asha { max_time: 5 finishes: true }",
        "hyperband { max_time: 9 }", "hyperband { max_time: 7 reduction_factor: 1.5 }",
        "median { grace_period: 2 }", "median { pauses: true min_time_slice: 2 }", "mean {}",
        "population { interval: 2 }", "population { interval: 3 synchronous: true }"}) {
    size_t decisions = 0;
    for (uint64_t seed = 0; seed < 25; ++seed) {
      Sweep::Script script = RandomScript(scheduler, seed);
      Sweep original(script);
      script.forgets = true;
      Sweep restored(script);
      ASSERT_EQ(restored.Run().RetryFailed().trace(), original.Run().RetryFailed().trace())
          << scheduler << ", seed " << seed;
      for (const Kind kind : {Kind::kStop, Kind::kPause, Kind::kClone}) {
        decisions += original.Orders(kind).size();
      }
    }
    EXPECT_GT(decisions, 0) << scheduler;
  }
}

}  // namespace
}  // namespace covey::head
