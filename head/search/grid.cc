#include "head/search/grid.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "common/check.h"

namespace covey::head {
namespace {

// In dimensions and conditions looked at.
constexpr int64_t kMostCountingEffort = 3'000'000;

// Counting recurses once for each dimension that others depend on, and a fiber's stack is small.
constexpr int kMostCountingDepth = 200;

int64_t CappedProduct(int64_t a, uint64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? Grid::kCountless : product;
}

}  // namespace

Grid::Grid(Space space) : space_(std::move(space)), runs_(space_.dimensions().size()) {
  // For each dimension, the values that conditions name, each with the dimensions that name it.
  std::vector<std::map<uint64_t, Open>> named(runs_.size());
  for (uint32_t child = 0; child < runs_.size(); ++child) {
    for (const Space::Condition& condition : space_.conditions(child)) {
      for (const uint64_t index : condition.indexes) {
        named[condition.parent][index].push_back(child);
      }
    }
  }
  for (size_t i = 0; i < runs_.size(); ++i) {
    std::vector<Run>& runs = runs_[i];
    uint64_t covered = 0;
    const auto extend_to = [&](uint64_t end, const Open& children) {
      if (end == covered) return;
      if (runs.empty() || runs.back().children != children) runs.push_back({0, children});
      runs.back().length += end - std::exchange(covered, end);
    };
    for (const auto& [index, children] : named[i]) {
      extend_to(index, {});
      extend_to(index + 1, children);
    }
    extend_to(space_.dimensions()[i].size(), {});
  }
}

std::optional<Grid> Grid::Of(const google::protobuf::RepeatedPtrField<v1::Parameter>& parameters) {
  Space space(parameters);
  if (!space.finite()) return std::nullopt;
  Grid grid(std::move(space));
  Open all(parameters.size());
  std::iota(all.begin(), all.end(), 0);
  int64_t effort = kMostCountingEffort;
  if (!grid.Prepare(all, 0, effort)) return std::nullopt;
  grid.size_ = grid.Count(all);
  return grid;
}

v1::Point Grid::At(int64_t index) const {
  COVEY_CHECK(index < size_);
  Open open(runs_.size());
  std::iota(open.begin(), open.end(), 0);
  v1::Point point;
  for (int64_t count = size_; !open.empty();) {
    const Dimension& dimension = space_.dimensions()[open.front()];
    const std::vector<Run>& runs = runs_[open.front()];
    uint64_t first = 0;
    for (const Run& run : runs) {
      Open rest = After(open, run);
      const bool divides = runs.size() == 1 && count != kCountless;
      const int64_t each = divides ? count / static_cast<int64_t>(run.length) : Count(rest);
      if (const int64_t within = CappedProduct(each, run.length); index >= within) {
        index -= within;
        first += run.length;
        continue;
      }
      Assign(dimension, dimension.At(first + index / each), point);
      index %= each;
      count = each;
      open = std::move(rest);
      break;
    }
  }
  return point;
}

Grid::Open Grid::After(const Open& open, const Run& run) const {
  std::vector<bool> ruled_out(runs_.size());
  Open rest;
  rest.reserve(open.size());
  for (size_t i = 1; i < open.size(); ++i) {
    const uint32_t child = open[i];
    ruled_out[child] = std::ranges::any_of(space_.conditions(child), [&](const auto& condition) {
      return condition.parent == open.front() ? !std::ranges::binary_search(run.children, child)
                                              : static_cast<bool>(ruled_out[condition.parent]);
    });
    if (!ruled_out[child]) rest.push_back(child);
  }
  return rest;
}

std::vector<Grid::Open> Grid::Parts(const Open& open) const {
  // A union-find, in which a part's first dimension leads it.
  constexpr uint32_t kClosed = std::numeric_limits<uint32_t>::max();
  std::vector<uint32_t> leaders(runs_.size(), kClosed);
  const auto leader_of = [&](uint32_t member) {
    while (leaders[member] != member) member = leaders[member] = leaders[leaders[member]];
    return member;
  };
  for (const uint32_t child : open) {
    leaders[child] = child;
    for (const Space::Condition& condition : space_.conditions(child)) {
      if (leaders[condition.parent] == kClosed) continue;
      const uint32_t own = leader_of(child);
      const uint32_t other = leader_of(condition.parent);
      leaders[std::max(own, other)] = std::min(own, other);
    }
  }

  std::vector<Open> parts;
  std::vector<uint32_t> places(runs_.size());
  for (const uint32_t member : open) {
    const uint32_t leader = leader_of(member);
    if (leader == member) {
      places[leader] = parts.size();
      parts.emplace_back();
    }
    parts[places[leader]].push_back(member);
  }
  return parts;
}

bool Grid::Prepare(const Open& open, int depth, int64_t& effort) {
  for (const Open& part : Parts(open)) {
    if (part.size() == 1 || counts_.contains(part)) continue;
    auto cost = static_cast<int64_t>(runs_.size() / 16);
    for (const uint32_t member : part) cost += 1 + std::ssize(space_.conditions(member));
    int64_t count = 0;
    for (const Run& run : runs_[part.front()]) {
      effort -= cost;
      const Open rest = After(part, run);
      if (effort < 0 || depth == kMostCountingDepth || !Prepare(rest, depth + 1, effort)) {
        return false;
      }
      count += std::min(CappedProduct(Count(rest), run.length), kCountless - count);
    }
    counts_.emplace(part, count);
  }
  return true;
}

int64_t Grid::Count(const Open& open) const {
  int64_t count = 1;
  for (const Open& part : Parts(open)) {
    count = CappedProduct(
        count, part.size() == 1 ? space_.dimensions()[part.front()].size() : counts_.at(part));
  }
  return count;
}

}  // namespace covey::head
