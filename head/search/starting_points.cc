#include "head/search/starting_points.h"

#include <algorithm>

namespace covey::head {
namespace {

// Without parameters, nothing fixes the order of a point's values.
std::string KeyInAnyOrder(const Space& space, v1::Point point) {
  if (!space.dimensions().empty()) return PointKey(space.Project(point));
  std::sort(point.mutable_values()->pointer_begin(), point.mutable_values()->pointer_end(),
            [](const v1::Assignment* a, const v1::Assignment* b) { return a->name() < b->name(); });
  return PointKey(point);
}

}  // namespace

StartingPoints::StartingPoints(const v1::Experiment& experiment, const Space& space)
    : space_(space),
      points_(experiment.points().begin(), experiment.points().end()),
      claimed_(points_.size()) {
  for (size_t i = 0; i < points_.size(); ++i) places_.emplace(KeyInAnyOrder(space, points_[i]), i);
}

bool StartingPoints::Has(const v1::Point& point) const { return Find(point).has_value(); }

bool StartingPoints::Claim(const v1::Point& point) {
  const std::optional<size_t> place = Find(point);
  if (!place || claimed_[*place]) return false;
  claimed_[*place] = true;
  return true;
}

std::optional<Suggestion> StartingPoints::Suggest(uint64_t position) const {
  for (; position < points_.size(); ++position) {
    if (!claimed_[position])
      return Suggestion{.point = points_[position], .position = position + 1};
  }
  return std::nullopt;
}

uint64_t StartingPoints::IndexAt(uint64_t position) const {
  return position - std::min<uint64_t>(position, points_.size());
}

std::optional<size_t> StartingPoints::Find(const v1::Point& point) const {
  if (points_.empty()) return std::nullopt;
  const auto found = places_.find(KeyInAnyOrder(space_, point));
  return found == places_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace covey::head
