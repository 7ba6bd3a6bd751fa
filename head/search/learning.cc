#include "head/search/learning.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/check.h"
#include "head/gaussian/optimizers.h"
#include "head/optimize/optimizer.h"
#include "head/optimize/sampling.h"
#include "head/search/grid.h"
#include "head/search/space_domain.h"
#include "head/search/starting_points.h"

namespace covey::head {
namespace {

using OptimizerMaker = std::unique_ptr<Optimizer> (*)(const Domain&, const OptimizerOptions&);

OptimizerMaker MakerOf(absl::string_view search) {
  if (search == "tpe") return MakeTpe;
  if (search == "cmaes") return MakeCmaEs;
  if (search == "gp") return MakeGaussianProcess;
  return search == "auto" ? MakeAuto : nullptr;
}

OptimizerOptions OptimizerOptionsOf(const v1::Experiment& experiment) {
  using Acquisition = OptimizerOptions::Acquisition;
  using Restarts = OptimizerOptions::Restarts;
  // By their numbers in v1.SearchOptions.
  constexpr std::array kAcquisitions = {Acquisition::kExpectedImprovement,
                                        Acquisition::kProbabilityOfImprovement,
                                        Acquisition::kLowerBound};
  constexpr std::array kRestarts = {Restarts::kNone, Restarts::kGrowing, Restarts::kAlternating};

  const v1::SearchOptions& given = experiment.search_options();
  OptimizerOptions options{.seed = experiment.seed(),
                           .objectives = 1 + experiment.more_objectives_size()};
  if (experiment.has_trials()) options.budget = experiment.trials();
  if (experiment.has_parallel()) options.parallel = experiment.parallel();
  if (given.has_startup_trials()) options.startup_trials = given.startup_trials();
  if (given.has_candidates()) options.candidates = given.candidates();
  if (given.has_multivariate()) options.multivariate = given.multivariate();
  if (given.has_good_fraction()) options.good_fraction = given.good_fraction();
  if (given.has_prior_weight()) options.prior_weight = given.prior_weight();
  if (given.has_sigma()) options.sigma = given.sigma();
  if (given.has_restarts()) options.restarts = kRestarts.at(given.restarts());
  if (given.has_acquisition()) options.acquisition = kAcquisitions.at(given.acquisition());
  return options;
}

class LearningSearcher : public Searcher {
 public:
  explicit LearningSearcher(const v1::Experiment& experiment)
      : space_(experiment.parameters()),
        domain_(space_),
        grid_(Grid::Of(experiment.parameters())),
        starts_(experiment, space_),
        make_(MakerOf(experiment.search())),
        options_(OptimizerOptionsOf(experiment)) {}

  void Observe(Observation observation) override {
    starts_.Claim(observation.point);
    const bool is_new = had_.insert(PointKey(space_.Project(observation.point))).second;
    if (is_new && grid_ && space_.Contains(observation.point)) ++used_;

    std::optional<Coordinates> x = domain_.CoordinatesOf(observation.point);
    const auto [known, is_first] = places_.try_emplace(observation.trial);
    std::optional<size_t>& place = known->second;
    if (is_first && x) {
      place = history_.size();
      history_.push_back({.x = *x, .note = std::move(observation.note)});
    } else if (is_first) {
      // The history stays as it was, so only another seed can lead to another proposal.
      ++options_.seed;
      optimizer_.reset();
    }
    if (place) Update(history_[*place], std::move(x), observation);
  }

  Suggestion Suggest(uint64_t position) override {
    if (std::optional<Suggestion> start = starts_.Suggest(position)) return *std::move(start);
    if (grid_ && used_ == grid_->size()) return {.kind = Suggestion::Kind::kEnd};
    Suggestion suggestion{.position = starts_.PositionAfter(starts_.IndexAt(position))};
    if (!domain_.axes().empty()) {
      if (!optimizer_) optimizer_ = make_(domain_, options_);
      Proposal proposal = optimizer_->Propose(history_);
      suggestion.point = domain_.PointAt(proposal.x);
      suggestion.note = std::move(proposal.note);
      if (!had_.contains(PointKey(suggestion.point))) return suggestion;
    }
    std::optional<v1::Point> unused = FindUnused();
    if (!unused) return {.kind = Suggestion::Kind::kEnd};
    return {.point = *std::move(unused), .position = suggestion.position};
  }

 private:
  void Update(Sample& sample, std::optional<Coordinates> x, const Observation& observation) {
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    // An optimizer may count on a sample to stay as it is, but a client or a scheduler can change a
    // trial's point, and a failed trial can run again.
    std::vector<double> losses = LossesOf(observation);
    if ((x && !std::ranges::equal(*x, sample.x, same)) ||
        (!sample.losses.empty() && !std::ranges::equal(losses, sample.losses, same))) {
      optimizer_.reset();
    }
    if (x) sample.x = *std::move(x);
    sample.losses = std::move(losses);
    sample.cut_short = observation.finished && observation.cut_short;
  }

  std::vector<double> LossesOf(const Observation& observation) const {
    if (!observation.finished) return {};
    COVEY_CHECK(std::ssize(observation.losses) == options_.objectives);
    std::vector<double> losses = observation.losses;
    if (!std::ranges::all_of(losses, [](double loss) { return std::isfinite(loss); })) {
      std::ranges::fill(losses, std::numeric_limits<double>::quiet_NaN());
    }
    return losses;
  }

  // For when the optimizer repeats a point: two coordinates may round to one value, and it may miss
  // the last few points of a finite space.
  std::optional<v1::Point> FindUnused() const {
    constexpr int kDraws = 100;
    Random random(options_.seed, places_.size());
    for (int i = 0; i < kDraws; ++i) {
      v1::Point point = space_.AtFractions(random.Uniforms(space_.dimensions().size()));
      if (!had_.contains(PointKey(point))) return point;
    }
    for (int64_t index = 0; grid_ && index < grid_->size(); ++index) {
      v1::Point point = grid_->At(index);
      if (!had_.contains(PointKey(point))) return point;
    }
    return std::nullopt;
  }

  Space space_;
  SpaceDomain domain_;
  std::optional<Grid> grid_;
  StartingPoints starts_;
  OptimizerMaker make_;
  OptimizerOptions options_;
  std::unique_ptr<Optimizer> optimizer_;

  // By trial: its place in the history, unless its point has no coordinates.
  absl::flat_hash_map<int64_t, std::optional<size_t>> places_;
  std::vector<Sample> history_;

  // The keys of the trials' points, and how many of those are in `grid_`.
  absl::flat_hash_set<std::string> had_;
  int64_t used_ = 0;
};

}  // namespace

bool NamesOptimizer(absl::string_view search) { return MakerOf(search) != nullptr; }

std::unique_ptr<Searcher> MakeLearningSearcher(const v1::Experiment& experiment) {
  return std::make_unique<LearningSearcher>(experiment);
}

}  // namespace covey::head
