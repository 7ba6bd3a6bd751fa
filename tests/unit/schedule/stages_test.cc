// The searches "brackets" and "generations", and the mutations that the second shares with the
// scheduler.

#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/value.h"
#include "head/search/mutation.h"
#include "head/search/searcher.h"
#include "tests/unit/spec/experiments.h"

namespace covey::head {
namespace {

using ::testing::AnyOf;
using ::testing::DoubleEq;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;

struct StagedTrial {
  Observation observation;
  std::string started_from;

  double x() const { return observation.point.values(0).value().real(); }
  int64_t budget() const { return observation.point.values(1).value().integer(); }
};

// Runs the search, whose loss is its parameter x. With `forgets`, each answer is a new searcher's.
std::vector<StagedTrial> RunStages(
    const std::string& text, size_t parallel, bool forgets = false,
    const std::function<bool(int64_t)>& fails = [](int64_t) { return false; }) {
  const v1::Experiment experiment = Completed(absl::StrCat(R"pb(
                                                             command { shell: "train {x} {epochs}" }
                                                             objective { minimize: "loss" }
                                                             parameters {
                                                               name: "x"
                                                               range { min: 1 max: 100 }
                                                             }
                                                             parameters {
                                                               name: "epochs"
                                                               range { min: 1 max: 1 integer: true }
                                                             })pb",
                                                           text));
  std::vector<StagedTrial> trials;
  std::deque<size_t> running;
  std::unique_ptr<Searcher> searcher = MakeSearcher(experiment);
  for (uint64_t position = 0;;) {
    if (forgets) {
      searcher = MakeSearcher(experiment);
      for (const StagedTrial& trial : trials) searcher->Observe(trial.observation);
    }
    if (running.size() < parallel && std::ssize(trials) < experiment.trials()) {
      const Suggestion next = searcher->Suggest(position);
      if (next.kind == Suggestion::Kind::kPoint) {
        position = next.position;
        running.push_back(trials.size());
        trials.push_back({{.trial = std::ssize(trials) + 1, .point = next.point, .note = next.note},
                          next.checkpoint});
        searcher->Observe(trials.back().observation);
        continue;
      }
    }
    if (running.empty()) break;
    StagedTrial& trial = trials[running.front()];
    running.pop_front();
    trial.observation.finished = true;
    trial.observation.losses = {fails(trial.observation.trial) ? NAN : trial.x()};
    trial.observation.checkpoint = absl::StrCat(trial.observation.trial);
    searcher->Observe(trial.observation);
  }
  EXPECT_EQ(std::ssize(trials), experiment.trials()) << "the search waits for nothing";
  return trials;
}

std::multiset<std::string> PointsOf(const std::vector<StagedTrial>& trials) {
  std::multiset<std::string> points;
  for (const StagedTrial& trial : trials) {
    points.insert(PointJson(trial.observation.point) + trial.started_from);
  }
  return points;
}

constexpr const char* kBracketSearch =
    " search: 'brackets' search_options { brackets { parameter: 'epochs' max_budget: 9 } } ";

TEST(Brackets, PromotesTheBestOfEachRungWithALargerBudget) {
  const std::vector<StagedTrial> trials = RunStages(kBracketSearch, 1);
  std::vector<int64_t> budgets;
  budgets.reserve(trials.size());
  for (const StagedTrial& trial : trials) budgets.push_back(trial.budget());
  EXPECT_THAT(budgets, ElementsAre(1, 1, 1, 1, 1, 1, 1, 1, 1, 3, 3, 3, 9,  //
                                   3, 3, 3, 3, 3, 9, 9,                    //
                                   9, 9, 9));
  std::set<double> first_rung;
  for (int i = 0; i < 9; ++i) first_rung.insert(trials[i].x());
  auto best = first_rung.begin();
  EXPECT_EQ(trials[12].x(), *best);
  for (int i = 9; i < 12; ++i) EXPECT_EQ(trials[i].x(), *best++);
}

TEST(Brackets, RunsTheSamePointsAtAnyParallelismAndAfterAnyRestart) {
  for (const int count : {2, 13, 16, 60}) {
    const std::string text = absl::StrCat(kBracketSearch, "trials: ", count);
    for (const size_t parallel : {3, 100}) {
      EXPECT_EQ(PointsOf(RunStages(text, parallel, /*forgets=*/parallel == 3)),
                PointsOf(RunStages(text, 1)));
    }
  }
}

TEST(Brackets, GoesOnPastFailedTrials) {
  const auto all_but_one = [](int64_t id) { return id != 4 && id != 10; };
  const std::vector<StagedTrial> trials = RunStages(kBracketSearch, 1, false, all_but_one);
  EXPECT_EQ(trials[9].x(), trials[3].x());
  EXPECT_EQ(trials[10].x(), trials[3].x());
  EXPECT_EQ(trials[10].budget(), 9);
  EXPECT_THAT(RunStages(kBracketSearch, 4, true, [](int64_t) { return true; }), SizeIs(23));
}

TEST(Brackets, StartsWithTheGivenPoints) {
  const std::vector<StagedTrial> trials = RunStages(absl::StrCat(kBracketSearch, R"(points {
      values { name: 'x' value { real: 0.5 } } values { name: 'epochs' value { integer: 7 } } })"),
                                                    1);
  EXPECT_EQ(PointJson(trials[0].observation.point), R"({"x": 0.5, "epochs": 1})");
  EXPECT_EQ(PointJson(trials[12].observation.point), R"({"x": 0.5, "epochs": 9})");
}

constexpr const char* kGenerationSearch = R"( search: 'generations' trials: 100
    search_options { generations { population: 5 replaced_fraction: 0.2 } } )";

TEST(Generations, SurvivorsTakeASmallStepAndTheWorstIsACloneOfTheBest) {
  const std::vector<StagedTrial> trials = RunStages(kGenerationSearch, 3);
  std::map<double, std::string> ranked;
  for (int i = 0; i < 5; ++i) {
    EXPECT_THAT(trials[i].started_from, IsEmpty());
    ranked[trials[i].x()] = trials[i].observation.checkpoint;
  }
  auto parent = ranked.begin();
  EXPECT_THAT(*parent, Pair(trials[9].x(), trials[9].started_from));
  for (int i = 5; i < 9; ++i, ++parent) {
    EXPECT_EQ(trials[i].started_from, parent->second);
    EXPECT_THAT(trials[i].x(), AnyOf(DoubleEq(std::min(100.0, parent->first * 1.2)),
                                     DoubleEq(std::max(1.0, parent->first * 0.8))));
  }
  EXPECT_LT(trials[99].x(), ranked.begin()->first);
}

TEST(Generations, RunsTheSamePointsAtAnyParallelismAndAfterAnyRestart) {
  const auto fails = [](int64_t id) { return id % 7 == 0; };
  EXPECT_EQ(PointsOf(RunStages(kGenerationSearch, 100, true, fails)),
            PointsOf(RunStages(kGenerationSearch, 1, false, fails)));
}

TEST(Generations, AGenerationThatFailsWholeIsBredAgain) {
  const std::vector<StagedTrial> trials =
      RunStages(kGenerationSearch, 2, false, [](int64_t id) { return id != 3; });
  for (int i = 5; i < 100; ++i) EXPECT_EQ(trials[i].started_from, "3");
}

// All that 100 mutations make of the parameter x, whose value was `old`.
std::set<std::string> Mutants(const std::string& rules, const std::string& old,
                              const std::string& experiment = "") {
  const Mutator mutator(Proto<v1::Experiment>(experiment),
                        Proto<v1::Scheduler::Population>(rules + " factors: [1.2, 0.8]"));
  std::set<std::string> mutants;
  Random random(1);
  for (int i = 0; i < 100; ++i) {
    auto point = Proto<v1::Point>(old.empty() ? "" : "values { name: 'x' value { " + old + " } }");
    const bool asks = !mutator.Mutate(point, random).empty();
    mutants.insert(asks                     ? "client"
                   : point.values().empty() ? "absent"
                                            : ValueText(point.values(0).value()));
  }
  return mutants;
}

TEST(Mutator, MovesAListedValueToANeighbour) {
  const std::string list =
      "mutations { name: 'x' values: [{text: 'a'}, {text: 'b'}, {text: 'c'}] }";
  EXPECT_THAT(Mutants(list, "text: 'a'"), ElementsAre("a", "b"));
  EXPECT_THAT(Mutants(list, "text: 'b'"), ElementsAre("a", "c"));
  EXPECT_THAT(Mutants(list, "text: 'z'"), ElementsAre("a", "b", "c"));
  EXPECT_THAT(Mutants(list + " resample_probability: 0.5", "text: 'a'"),
              ElementsAre("a", "b", "c"));
  EXPECT_THAT(Mutants(list, ""), ElementsAre("a", "b", "c"));
  EXPECT_THAT(Mutants(list, "", "parameters { name: 'x' when { parameter: 'y' } }"),
              ElementsAre("absent"));
}

TEST(Mutator, MultipliesANumber) {
  const std::string real = "mutations { name: 'x' range { max: 10 } }";
  EXPECT_THAT(Mutants(real, "real: 10"), ElementsAre("12.0", "8.0"));
  EXPECT_THAT(Mutants(real + " clamps: true", "real: 10"), ElementsAre("10.0", "8.0"));
  const std::string whole = "mutations { name: 'x' range { min: -5 max: 100 integer: true } }";
  EXPECT_THAT(Mutants(whole, "integer: 2"), ElementsAre("1", "2"));
  EXPECT_THAT(Mutants(whole + " clamps: true", "integer: 2"), ElementsAre("1", "3"));
  EXPECT_THAT(Mutants(whole + " clamps: true", "integer: -5"), ElementsAre("-4", "-5"));
  EXPECT_THAT(
      Mutants("mutations { name: 'x' range { max: 1 step: 0.1 } } clamps: true", "real: .2"),
      ElementsAre("0.1", "0.3"));
}

TEST(Mutator, LeavesToTheClientWhatItCannotDraw) {
  const std::string bare = "mutations { name: 'x' } resample_probability: 0.25";
  EXPECT_THAT(Mutants(bare, "integer: 10"), ElementsAre("12", "8", "client"));
  EXPECT_THAT(Mutants(bare, "text: 'a'"), ElementsAre("client"));
}

}  // namespace
}  // namespace covey::head
