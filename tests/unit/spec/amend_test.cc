#include "head/spec/amend.h"

#include <set>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "tests/unit/spec/searching.h"

namespace covey::head {
namespace {

using ::testing::MatchesRegex;
using ::testing::StartsWith;

// Resumes `sweep` as `request` says. Gives the points that then run, or the refusal.
std::string Resume(Sweep& sweep, const std::string& request) {
  std::vector<const v1::Point*> points;
  points.reserve(sweep.trials.size());
  for (const Observation& trial : sweep.trials) points.push_back(&trial.point);
  const absl::StatusOr<Amended> amended =
      Amend(sweep.experiment, Proto<v1::ResumeRequest>(request), points);
  if (!amended.ok()) return std::string(amended.status().message());
  sweep.experiment = amended->experiment;
  if (amended->has_new_space) {
    sweep.position = 0;
    sweep.before_change = sweep.trials.size();
  }
  for (const Problem& problem : CheckExperiment(sweep.experiment)) EXPECT_TRUE(problem.notice);
  std::string added = sweep.Finish();
  EXPECT_EQ(sweep.trials.size(), sweep.experiment.trials());
  return added;
}

std::string Anew(const std::string& text) { return "experiment {" + text + "}"; }

Sweep Finished(const std::string& text) {
  Sweep sweep{Completed(text)};
  sweep.Finish();
  return sweep;
}

std::string GridOf(const std::vector<std::string>& kinds) {
  return Listed("k", kinds) + Listed("n", {"1", "2"}) + kAnyCommand;
}

TEST(Amend, ExtendsAGridUpToItsSize) {
  Sweep sweep = Finished(GridOf({"a", "b"}) + "trials: 2");
  EXPECT_EQ(Resume(sweep, ""), "");
  EXPECT_EQ(Resume(sweep, "trials: 1"),
            "trials is 1, but it counts the 2 trials so far too; use 2 or more");
  EXPECT_EQ(Resume(sweep, "trials: 5"),
            "trials is 5, but the search has no more points after 4 trials; ask for at most 4, or "
            "resume with more values");
  EXPECT_EQ(Resume(sweep, "trials: 4"), "b,1 b,2");
}

TEST(Amend, ExtendsASearchAsIfItHadBeenLongerFromTheStart) {
  for (const char* search : {"random", "sobol", "cmaes"}) {
    const std::string text =
        absl::StrCat(Ranged("x", "max: 1"), kAnyCommand, kLowLoss, "search: '", search, "'");
    Sweep sweep{Completed(text + "trials: 3")};
    std::string points = sweep.Finish();
    points += " " + Resume(sweep, "trials: 6");
    points += " " + Resume(sweep, Anew(text + "trials: 9"));
    EXPECT_EQ(points, Sweep{Completed(text + "trials: 9")}.Finish());
  }
}

TEST(Amend, AChangedGridRunsOnlyItsNewPoints) {
  Sweep sweep = Finished(GridOf({"a", "b"}));
  EXPECT_EQ(Resume(sweep, Anew(GridOf({"c", "a", "b"}))), "c,1 c,2");
  EXPECT_EQ(Resume(sweep, Anew(GridOf({"a"}))), "");
  EXPECT_EQ(Resume(sweep, Anew(GridOf({"b", "d"})) + "trials: 7"), "d,1");
  EXPECT_EQ(Resume(sweep, Anew(GridOf({"b", "d"}))), "d,2");
  EXPECT_EQ(Resume(sweep, Anew(Listed("n", {"2", "3"}) + Listed("k", {"a"}) + kAnyCommand +
                               Given({{"k", "c"}, {"n", "1"}}) + Given({{"k", "z"}, {"n", "0"}}))),
            "0,z 3,a");
}

TEST(Amend, AListRunsOnlyItsNewPoints) {
  Sweep sweep = Finished(Given({{"a", "1"}, {"b", "2"}}) + kAnyCommand);
  EXPECT_EQ(Resume(sweep, Anew(Given({{"b", "4"}, {"a", "3"}}) + Given({{"a", "1"}, {"b", "2"}}) +
                               kAnyCommand)),
            "4,3");
}

TEST(Amend, NewGridValuesOfARandomSearchRunAsOftenAsTheOldOnes) {
  const auto text = [](const std::vector<std::string>& kinds) {
    return Listed("k", kinds, "grid: true") + Ranged("x", "max: 1e9 integer: true") + kAnyFunction +
           Given({{"x", "7"}});
  };
  Sweep sweep = Finished(text({"a", "b"}) + "trials: 7");
  EXPECT_THAT(Resume(sweep, Anew(text({"c", "b", "a"}) + "trials: 10")),
              MatchesRegex("(c,[0-9]+ ?){3}"));
  EXPECT_THAT(Resume(sweep, Anew(text({"a", "d"}))), MatchesRegex("(d,[0-9]+ ?){3}"));
  EXPECT_THAT(Resume(sweep, Anew(text({"a", "e"}))), MatchesRegex("(e,[0-9]+ ?){3}"));
  EXPECT_THAT(Resume(sweep, Anew(text({"a"}) + "trials: 5")), MatchesRegex("a,[0-9]+"));
  std::set<std::string> different;
  for (const Observation& trial : sweep.trials) different.insert(Brief(trial.point));
  EXPECT_EQ(different.size(), 17);
}

TEST(Amend, ALearningSearchTakesOverTheTrialsOfAnother) {
  Sweep sweep = Finished(GridOf({"a", "b"}) + kLowLoss);
  EXPECT_THAT(Resume(sweep, Anew(GridOf({"b", "c"}) + kLowLoss + "search: 'tpe'")),
              MatchesRegex("c,1 c,2|c,2 c,1"));
}

TEST(Amend, KeepsTheNameTheSeedAndTheKeys) {
  Sweep sweep = Finished(Ranged("x", "max: 1") + kAnyFunction + "name: 'old' seed: 5 trials: 1");
  Resume(sweep, Anew(Ranged("x", "max: 1") + "function { name: 'f' key_prefix: 'other' } parallel: "
                                             "1 name: 'new' trials: 1 retries: 2"));
  EXPECT_EQ(sweep.experiment.name(), "old");
  EXPECT_EQ(sweep.experiment.seed(), 5);
  EXPECT_EQ(sweep.experiment.function().key_prefix(), "abcde");
  EXPECT_EQ(sweep.experiment.retries(), 2);
  EXPECT_EQ(sweep.before_change, 0);
}

TEST(Amend, RefusesAnotherKindOfExperiment) {
  Sweep sweep = Finished(GridOf({"a"}) + kLowLoss);
  EXPECT_EQ(Resume(sweep, Anew(Listed("k", {"a"}) + kAnyCommand + kLowLoss)),
            "a resume cannot change the parameters from k and n to k; run it as a new experiment");
  EXPECT_THAT(
      Resume(sweep, Anew(GridOf({"a"}) + "objective { maximize: 'loss' }")),
      StartsWith("a resume cannot change the objective from minimize loss to maximize loss"));
  EXPECT_THAT(Resume(sweep, Anew(GridOf({"a"}) + kLowLoss + "scheduler { asha {} }")),
              StartsWith("a resume cannot change the scheduler from none to asha"));
  EXPECT_THAT(Resume(sweep, Anew(GridOf({}) + kLowLoss)),
              StartsWith(R"(parameter "k" has no values)"));
}

}  // namespace
}  // namespace covey::head
