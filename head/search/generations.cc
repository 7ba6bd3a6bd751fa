#include "head/search/generations.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "head/optimize/sampling.h"
#include "head/search/mutation.h"
#include "head/search/space.h"

namespace covey::head {
namespace {

constexpr absl::string_view kGenerationNote = "generation ";

v1::Scheduler::Population GenerationRules(const v1::Experiment& experiment) {
  v1::Scheduler::Population rules;
  rules.set_resample_probability(experiment.search_options().generations().resample_probability());
  rules.mutable_factors()->Add(kSmallSteps.begin(), kSmallSteps.end());
  rules.set_clamps(true);
  const absl::flat_hash_set<std::string> conditions = NamesInConditions(experiment);
  for (const v1::Parameter& parameter : experiment.parameters()) {
    if (!conditions.contains(parameter.name())) *rules.add_mutations() = parameter;
  }
  return rules;
}

// A generation starts once the last has ended, and its members follow that one's from best to
// worst. One that survives goes on from its own checkpoint with a small change. The worst, and all
// that failed, make way for exact clones of the best.
class GenerationSearcher : public Searcher {
 public:
  explicit GenerationSearcher(const v1::Experiment& experiment)
      : space_(experiment.parameters()),
        points_(experiment.points().begin(), experiment.points().end()),
        mutator_(experiment, GenerationRules(experiment)),
        seed_(experiment.seed()) {
    const v1::Generations& settings = experiment.search_options().generations();
    population_ = settings.population();
    // Those that lie beyond that quantile, which the best never does.
    replaced_ = static_cast<size_t>(
        std::ceil(settings.replaced_fraction() * (settings.population() - 1) - 1e-9));
  }

  void Observe(Observation observation) override {
    absl::string_view note = observation.note;
    uint64_t number = 0;
    if (!absl::ConsumePrefix(&note, kGenerationNote) || !absl::SimpleAtoi(note, &number)) return;
    const int64_t trial = observation.trial;
    generations_[number][trial] = std::move(observation);
  }

  Suggestion Suggest(uint64_t position) override {
    uint64_t number = 0;
    size_t member = 0;
    if (!generations_.empty()) {
      const auto& [last_number, last] = *generations_.rbegin();
      const bool full = last.size() >= population_;
      if (full && !std::ranges::all_of(last, [](const auto& m) { return m.second.finished; })) {
        return {.kind = Suggestion::Kind::kWait};
      }
      number = full ? last_number + 1 : last_number;
      member = full ? 0 : last.size();
    }
    Suggestion suggestion = Breed(number, member);
    suggestion.position = position + 1;
    suggestion.note = absl::StrCat(kGenerationNote, number);
    return suggestion;
  }

 private:
  // By trial.
  using Generation = std::map<int64_t, Observation>;

  Suggestion Breed(uint64_t number, size_t member) const {
    const uint64_t ordinal = number * population_ + member;
    Random random(seed_, ordinal);
    const std::vector<const Observation*> parents = ParentsOf(number);
    if (ordinal < points_.size() && parents.empty()) return {.point = points_[ordinal]};
    const std::vector<double> fractions = random.Uniforms(space_.dimensions().size());
    if (parents.empty()) return {.point = space_.AtFractions(fractions)};

    const size_t survivors = std::min(parents.size(), population_ - replaced_);
    const size_t donors = std::clamp<size_t>(replaced_, 1, survivors);
    const Observation& parent = *parents[member < survivors ? member : random.Below(donors)];
    // The space may have changed since the parent ran.
    Suggestion suggestion{.point = space_.AtFractions(fractions, parent.point),
                          .checkpoint = parent.checkpoint};
    if (member < survivors) mutator_.Mutate(suggestion.point, random);
    return suggestion;
  }

  // Those with a result, best first, of the latest earlier generation that has any.
  std::vector<const Observation*> ParentsOf(uint64_t number) const {
    std::vector<const Observation*> parents;
    auto earlier = generations_.lower_bound(number);
    while (parents.empty() && earlier != generations_.begin()) {
      --earlier;
      for (const auto& [trial, observation] : earlier->second) {
        if (observation.finished && std::isfinite(observation.losses[0])) {
          parents.push_back(&observation);
        }
      }
    }
    std::ranges::stable_sort(parents, {}, [](const Observation* p) { return p->losses[0]; });
    return parents;
  }

  Space space_;
  std::vector<v1::Point> points_;
  Mutator mutator_;
  uint64_t seed_;
  size_t population_ = 0;
  size_t replaced_ = 0;
  std::map<uint64_t, Generation> generations_;
};

}  // namespace

std::unique_ptr<Searcher> MakeGenerations(const v1::Experiment& experiment) {
  return std::make_unique<GenerationSearcher>(experiment);
}

}  // namespace covey::head
