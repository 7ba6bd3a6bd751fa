#include "head/search/brackets.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "head/optimize/sampling.h"
#include "head/search/halving.h"
#include "head/search/space.h"

namespace covey::head {
namespace {

int64_t TrialsInBracket(const Halving& halving, int cuts) {
  int64_t count = 0;
  for (int made = 0; made <= cuts; ++made) count += halving.Size(cuts, made);
  return count;
}

// Brackets come in rounds, each from the most cuts to none. While a rung waits for its results,
// later brackets start, but only with trials that the earlier ones will not need. So the search
// runs the same points at any parallelism.
class BracketSearcher : public Searcher {
 public:
  explicit BracketSearcher(const v1::Experiment& experiment)
      : space_(experiment.parameters()),
        points_(experiment.points().begin(), experiment.points().end()),
        budget_parameter_(experiment.search_options().brackets().parameter()),
        halving_(experiment.search_options().brackets().max_budget(),
                 experiment.search_options().brackets().reduction_factor()),
        seed_(experiment.seed()) {
    if (experiment.has_trials()) trials_ = experiment.trials();
  }

  void Observe(Observation observation) override {
    observed_ = std::max(observed_, observation.trial);
    static const LazyRE2 kNote = {R"(bracket (\d+) rung (\d+) from (\d+))"};
    std::pair<int64_t, int> place;
    int64_t parent = 0;
    if (!RE2::FullMatch(observation.note, *kNote, &place.first, &place.second, &parent)) return;

    Rung& rung = rungs_[place];
    const auto [member, added] = members_.try_emplace(observation.trial);
    if (added) {
      ++rung.size;
      if (place.second == 0) ++fresh_points_;
    }
    member->second.point = std::move(observation.point);
    rung.candidates.erase({member->second.loss, observation.trial});
    rung.running.erase(observation.trial);
    if (!observation.finished) {
      rung.running.insert(observation.trial);
    } else if (std::isfinite(observation.losses[0]) && !member->second.promoted) {
      member->second.loss = observation.losses[0];
      rung.candidates.emplace(member->second.loss, observation.trial);
    }

    if (const auto promoted = members_.find(parent); promoted != members_.end()) {
      promoted->second.promoted = true;
      rungs_[{place.first, place.second - 1}].candidates.erase({promoted->second.loss, parent});
    }
    // A failed trial that runs again may fill a place that was left empty.
    first_open_ = std::min(first_open_, place.first);
  }

  Suggestion Suggest(uint64_t position) override {
    int64_t promised = 0;
    for (int64_t bracket = first_open_; bracket <= first_open_ + halving_.most_cuts(); ++bracket) {
      if (promised > 0 && trials_ && observed_ + promised >= *trials_) break;
      const Outlook outlook = LookAt(bracket);
      if (outlook.ready_rung) return Fill(bracket, *outlook.ready_rung, position);
      if (outlook.trials_to_come == 0 && bracket == first_open_) ++first_open_;
      promised += outlook.trials_to_come;
    }
    return {.kind = Suggestion::Kind::kWait};
  }

 private:
  struct Member {
    v1::Point point;
    double loss = 0;
    bool promoted = false;
  };

  struct Rung {
    int64_t size = 0;
    absl::flat_hash_set<int64_t> running;

    // The losses and ids of those that have a result and have not been promoted.
    std::set<std::pair<double, int64_t>> candidates;
  };

  struct Outlook {
    std::optional<int> ready_rung;

    // Those that wait for results.
    int64_t trials_to_come = 0;
  };

  int CutsOf(int64_t bracket) const {
    return halving_.most_cuts() - static_cast<int>(bracket % (halving_.most_cuts() + 1));
  }

  Outlook LookAt(int64_t bracket) {
    const int cuts = CutsOf(bracket);
    if (rungs_[{bracket, 0}].size < halving_.Size(cuts, 0)) return {.ready_rung = 0};
    Outlook outlook;
    for (int rung = 1; rung <= cuts; ++rung) {
      const Rung& below = rungs_[{bracket, rung - 1}];
      const int64_t room = halving_.Size(cuts, rung) - rungs_[{bracket, rung}].size;
      if (room <= 0) continue;
      if (outlook.trials_to_come > 0 || !below.running.empty()) {
        outlook.trials_to_come += room;
      } else if (!below.candidates.empty()) {
        return {.ready_rung = rung};
      }
    }
    return outlook;
  }

  Suggestion Fill(int64_t bracket, int rung, uint64_t position) {
    const int64_t parent = rung == 0 ? 0 : rungs_[{bracket, rung - 1}].candidates.begin()->second;
    Suggestion suggestion{
        .point = Draw(rung == 0 ? NextExplicitPoint() : members_[parent].point),
        .position = position + 1,
        .note = absl::StrCat("bracket ", bracket, " rung ", rung, " from ", parent)};
    for (v1::Assignment& given : *suggestion.point.mutable_values()) {
      if (given.name() != budget_parameter_) continue;
      given.clear_value();
      given.mutable_value()->set_integer(
          static_cast<int64_t>(halving_.Budget(CutsOf(bracket) - rung)));
    }
    return suggestion;
  }

  v1::Point NextExplicitPoint() const {
    return fresh_points_ < points_.size() ? points_[fresh_points_] : v1::Point();
  }

  // What `given` lacks. Even a promoted point may lack something, if the space has changed.
  v1::Point Draw(const v1::Point& given) const {
    return space_.AtFractions(Random(seed_, fresh_points_).Uniforms(space_.dimensions().size()),
                              given);
  }

  Space space_;
  std::vector<v1::Point> points_;
  std::string budget_parameter_;
  Halving halving_;
  uint64_t seed_;
  std::optional<int64_t> trials_;

  absl::flat_hash_map<int64_t, Member> members_;

  // By bracket, which counts on through every round, and by rung.
  std::map<std::pair<int64_t, int>, Rung> rungs_;
  int64_t observed_ = 0;
  size_t fresh_points_ = 0;

  // The brackets before this one will have no more trials.
  int64_t first_open_ = 0;
};

}  // namespace

std::unique_ptr<Searcher> MakeBrackets(const v1::Experiment& experiment) {
  return std::make_unique<BracketSearcher>(experiment);
}

int64_t BracketsTrials(const v1::Experiment& experiment) {
  const v1::Brackets& settings = experiment.search_options().brackets();
  const Halving halving(settings.max_budget(), settings.reduction_factor());
  int64_t count = 0;
  for (int cuts = 0; cuts <= halving.most_cuts(); ++cuts) count += TrialsInBracket(halving, cuts);
  return count;
}

int64_t FirstBracketTrials(const v1::Brackets& settings) {
  const Halving halving(settings.max_budget(), settings.reduction_factor());
  return TrialsInBracket(halving, halving.most_cuts());
}

}  // namespace covey::head
