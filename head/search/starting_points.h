#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "covey/v1/experiment.pb.h"
#include "head/search/searcher.h"
#include "head/search/space.h"

namespace covey::head {

// An experiment's explicit points, which take the first positions of its search.
class StartingPoints {
 public:
  // `space` is that of `experiment`, and must outlive it.
  StartingPoints(const v1::Experiment& experiment, const Space& space);

  bool Has(const v1::Point& point) const;

  // Tells of a trial's point. Returns whether it is one of these, and no earlier trial had it.
  bool Claim(const v1::Point& point);

  // The first after `position` that no trial has.
  std::optional<Suggestion> Suggest(uint64_t position) const;

  // The points that follow these have indexes from 0.
  uint64_t IndexAt(uint64_t position) const;
  uint64_t PositionAfter(uint64_t index) const { return points_.size() + index + 1; }

 private:
  std::optional<size_t> Find(const v1::Point& point) const;

  const Space& space_;
  std::vector<v1::Point> points_;
  std::vector<bool> claimed_;
  absl::flat_hash_map<std::string, size_t> places_;
};

}  // namespace covey::head
