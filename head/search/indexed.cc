#include "head/search/indexed.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "head/optimize/sampling.h"
#include "head/search/space.h"
#include "head/search/starting_points.h"

namespace covey::head {
namespace {

class GridSearcher : public Searcher {
 public:
  explicit GridSearcher(const v1::Experiment& experiment)
      : grid_(Grid::Of(experiment.parameters()).value()),
        starts_(experiment, grid_.space()),
        size_(HasOnlyPoints(experiment) ? 0 : grid_.size()) {}

  void Observe(Observation observation) override {
    starts_.Claim(observation.point);
    had_.insert(PointKey(grid_.space().Project(observation.point)));
  }

  Suggestion Suggest(uint64_t position) override {
    if (std::optional<Suggestion> start = starts_.Suggest(position)) return *std::move(start);
    for (uint64_t index = starts_.IndexAt(position); index < size_; ++index) {
      v1::Point point = grid_.At(static_cast<int64_t>(index));
      if (starts_.Has(point) || (!had_.empty() && had_.contains(PointKey(point)))) continue;
      return {.point = std::move(point), .position = starts_.PositionAfter(index)};
    }
    return {.kind = Suggestion::Kind::kEnd};
  }

 private:
  Grid grid_;
  StartingPoints starts_;
  uint64_t size_;
  absl::flat_hash_set<std::string> had_;
};

// Passes over the marked grid without end, and draws the other parameters at each of its points.
// With none marked, that grid has one point. A draw depends on the pass and on the point, but not
// on the rest of the grid, so values can be added to that.
class DrawingSearcher : public Searcher {
 public:
  explicit DrawingSearcher(const v1::Experiment& experiment)
      : space_(experiment.parameters()),
        grid_(MarkedGrid(experiment).value()),
        starts_(experiment, space_),
        seed_(experiment.seed()),
        constant_grid_(experiment.search_options().constant_grid()),
        client_draws_(experiment.search() == "client") {
    if (experiment.search() == "sobol") sobol_.emplace(space_.dimensions().size(), seed_);
  }

  void Observe(Observation observation) override {
    // It is told of each trial in order, and perhaps of some again.
    if (observation.trial <= last_trial_) return;
    last_trial_ = observation.trial;
    if (starts_.Claim(observation.point)) return;
    ++passes_had_[PointKey(grid_.space().Project(observation.point))];
  }

  Suggestion Suggest(uint64_t position) override {
    if (std::optional<Suggestion> start = starts_.Suggest(position)) return *std::move(start);
    for (uint64_t index = starts_.IndexAt(position);; ++index) {
      const uint64_t pass = index / grid_.size();
      const v1::Point marked = grid_.At(static_cast<int64_t>(index % grid_.size()));
      const std::string key = PointKey(marked);
      if (const auto had = passes_had_.find(key); had != passes_had_.end() && pass < had->second) {
        continue;
      }
      return {.point = client_draws_ ? marked : space_.AtFractions(Fractions(pass, key), marked),
              .position = starts_.PositionAfter(index)};
    }
  }

 private:
  std::vector<double> Fractions(uint64_t pass, const std::string& grid_key) const {
    if (sobol_) return sobol_->At(pass);
    uint64_t seed = seed_;
    if (!constant_grid_) {
      for (const char byte : grid_key) seed = SplitMix(seed, static_cast<uint8_t>(byte));
    }
    return Random(seed, pass).Uniforms(space_.dimensions().size());
  }

  Space space_;
  Grid grid_;
  StartingPoints starts_;
  uint64_t seed_;
  bool constant_grid_;
  bool client_draws_;
  std::optional<Sobol> sobol_;
  int64_t last_trial_ = -1;
  absl::flat_hash_map<std::string, uint64_t> passes_had_;
};

}  // namespace

std::unique_ptr<Searcher> MakeGridSearcher(const v1::Experiment& experiment) {
  return std::make_unique<GridSearcher>(experiment);
}

std::unique_ptr<Searcher> MakeDrawingSearcher(const v1::Experiment& experiment) {
  return std::make_unique<DrawingSearcher>(experiment);
}

bool HasOnlyPoints(const v1::Experiment& experiment) {
  return experiment.parameters().empty() && !experiment.points().empty() &&
         experiment.search() != "client";
}

std::optional<Grid> MarkedGrid(const v1::Experiment& experiment) {
  google::protobuf::RepeatedPtrField<v1::Parameter> marked;
  for (const v1::Parameter& parameter : experiment.parameters()) {
    if (parameter.grid()) *marked.Add() = parameter;
  }
  return Grid::Of(marked);
}

std::optional<int64_t> CountPoints(const v1::Experiment& experiment,
                                   const std::vector<const v1::Point*>& had) {
  const Space space(experiment.parameters());
  if (!space.finite()) return std::nullopt;
  const std::optional<Grid> grid = Grid::Of(experiment.parameters());
  if (!grid || grid->size() == Grid::kCountless) return Grid::kCountless;

  const bool has_space = !HasOnlyPoints(experiment);
  const auto inside = [&](const v1::Point& point) { return has_space && space.Contains(point); };
  const int64_t outside = std::ranges::count_if(experiment.points(), std::not_fn(inside));
  int64_t count = std::min(has_space ? grid->size() : 0, Grid::kCountless - outside) + outside;

  StartingPoints starts(experiment, space);
  absl::flat_hash_set<std::string> seen;
  for (const v1::Point* point : had) {
    if (inside(*point) ? seen.insert(PointKey(space.Project(*point))).second
                       : starts.Claim(*point)) {
      --count;
    }
  }
  return count;
}

int64_t CountSurplus(const v1::Experiment& experiment, int64_t passes,
                     const std::vector<const v1::Point*>& had) {
  const Space space(experiment.parameters());
  const Grid grid = MarkedGrid(experiment).value();
  StartingPoints starts(experiment, space);
  absl::flat_hash_map<std::string, int64_t> passes_had;
  int64_t surplus = 0;
  for (const v1::Point* point : had) {
    if (starts.Claim(*point)) continue;
    const int64_t pass = passes_had[PointKey(grid.space().Project(*point))]++;
    if (pass >= passes || !grid.space().Contains(*point)) ++surplus;
  }
  return surplus;
}

}  // namespace covey::head
