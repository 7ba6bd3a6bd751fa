#pragma once

#include <cstdint>
#include <optional>

#include "covey/v1/experiment.pb.h"

namespace covey::head {

// The numbers min, min + step, and so on up to max, computed in decimals: 0.1 + 2 * 0.1 is 0.3.
// Each double stands for the shortest decimal that reads back as it, which is what the user wrote.
class Steps {
 public:
  // A double holds every decimal of this many digits, and every whole number up to this size.
  static constexpr int kExactDigits = 15;
  static constexpr int64_t kLargestWhole = int64_t{1} << 53;

  // `range` must be finite and in order, with a step above 0 (1 if it has none). Gives nothing if
  // its numbers need more digits than are exact.
  static std::optional<Steps> Of(const v1::Range& range);

  uint64_t size() const { return size_; }
  double At(uint64_t index) const;
  std::optional<uint64_t> IndexOf(double number) const;

 private:
  // The numbers are (first_ + index * step_) * 10^exponent_.
  int64_t first_ = 0;
  int64_t step_ = 1;
  int exponent_ = 0;
  uint64_t size_ = 1;
};

}  // namespace covey::head
