#include "head/search/searcher.h"

#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "common/check.h"
#include "head/search/space.h"

namespace covey::head {
namespace {

// A search whose points depend on nothing but their place in it, so that its position is all of
// its state. The explicit points take the first positions.
class IndexedSearcher : public Searcher {
 public:
  IndexedSearcher(const v1::Experiment& experiment, uint64_t position)
      : points_(experiment.points().begin(), experiment.points().end()), position_(position) {}

  std::optional<v1::Point> Next() final {
    if (position_ < points_.size()) return points_[position_++];
    while (std::optional<v1::Point> point = At(position_ - points_.size())) {
      ++position_;
      if (!Skips(*point)) return point;
    }
    return std::nullopt;
  }

  uint64_t position() const final { return position_; }

 private:
  // Nothing past the end.
  virtual std::optional<v1::Point> At(uint64_t index) const = 0;
  virtual bool Skips(const v1::Point& /*point*/) const { return false; }

  std::vector<v1::Point> points_;
  uint64_t position_;
};

class GridSearcher : public IndexedSearcher {
 public:
  GridSearcher(const v1::Experiment& experiment, uint64_t position)
      : IndexedSearcher(experiment, position), space_(experiment.parameters()) {
    for (const v1::Point& point : experiment.points()) explicit_keys_.insert(PointKey(point));
  }

 private:
  std::optional<v1::Point> At(uint64_t index) const override {
    if (index >= static_cast<uint64_t>(space_.size())) return std::nullopt;
    return space_.At(index);
  }

  bool Skips(const v1::Point& point) const override {
    return !explicit_keys_.empty() && explicit_keys_.contains(PointKey(point));
  }

  Space space_;
  absl::flat_hash_set<std::string> explicit_keys_;
};

// Output number `counter` of the SplitMix64 generator that starts at `seed`. Stored experiments
// resume by it, so it must never change.
uint64_t SplitMix(uint64_t seed, uint64_t counter) {
  uint64_t bits = seed + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

class RandomSearcher : public IndexedSearcher {
 public:
  RandomSearcher(const v1::Experiment& experiment, uint64_t position)
      : IndexedSearcher(experiment, position),
        space_(experiment.parameters()),
        seed_(experiment.seed()) {}

 private:
  std::optional<v1::Point> At(uint64_t index) const override {
    if (space_.dimensions().empty()) return std::nullopt;
    const uint64_t point_seed = SplitMix(seed_, index);
    std::vector<double> fractions(space_.dimensions().size());
    for (size_t i = 0; i < fractions.size(); ++i) {
      fractions[i] = static_cast<double>(SplitMix(point_seed, i) >> 11) * 0x1p-53;
    }
    return space_.AtFractions(fractions);
  }

  Space space_;
  uint64_t seed_;
};

}  // namespace

std::unique_ptr<Searcher> MakeSearcher(const v1::Experiment& experiment, uint64_t position) {
  if (experiment.search() == "grid") return std::make_unique<GridSearcher>(experiment, position);
  COVEY_CHECK(experiment.search() == "random");
  return std::make_unique<RandomSearcher>(experiment, position);
}

}  // namespace covey::head
