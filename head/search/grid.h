#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "head/search/space.h"

namespace covey::head {

// Numbers the different points of a finite space, without listing them. The last parameter changes
// fastest, and one that does not apply is not varied. With no parameters there is one, empty point.
class Grid {
 public:
  // Stands for the size of a grid that has at least this many points.
  static constexpr int64_t kCountless = std::numeric_limits<int64_t>::max();

  // Nothing if the space is not finite, or if its conditions are too tangled to count in a fraction
  // of a second. That takes dozens of parameters that each depend on several others.
  static std::optional<Grid> Of(
      const google::protobuf::RepeatedPtrField<v1::Parameter>& parameters);

  const Space& space() const { return space_; }
  int64_t size() const { return size_; }
  v1::Point At(int64_t index) const;

 private:
  // The dimensions that are neither chosen nor ruled out yet, in order.
  using Open = std::vector<uint32_t>;

  // Neighbouring values of a dimension that meet the conditions of the same `children`.
  struct Run {
    uint64_t length = 0;
    Open children;
  };

  explicit Grid(Space space);

  // What is left of `open` once its first dimension has a value of `run`.
  Open After(const Open& open, const Run& run) const;

  // `open` in parts that no condition joins. Their counts multiply, which keeps counting quick.
  std::vector<Open> Parts(const Open& open) const;

  // Fills `counts_` with all that Count needs for `open`, unless that takes more than `effort`.
  bool Prepare(const Open& open, int depth, int64_t& effort);
  int64_t Count(const Open& open) const;

  Space space_;
  std::vector<std::vector<Run>> runs_;

  // For each part of several dimensions that can come up.
  absl::flat_hash_map<Open, int64_t> counts_;
  int64_t size_ = 0;
};

}  // namespace covey::head
