#include "head/search/steps.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"

namespace covey::head {
namespace {

// The number digits * 10^exponent, with no trailing zero in `digits`.
struct Decimal {
  int64_t digits = 0;
  int exponent = 0;
};

Decimal ToDecimal(double number) {
  // Zero is whole at every scale, so it must never be what sets the scale.
  constexpr int kAboveAnyExponent = 400;
  if (number == 0) return {0, kAboveAnyExponent};

  std::array<char, 32> buffer{};
  const char* end =
      std::to_chars(buffer.begin(), buffer.end(), number, std::chars_format::scientific).ptr;
  const absl::string_view text(buffer.data(), end - buffer.data());
  const size_t mark = text.find('e');
  std::string digits(text.substr(0, mark));
  std::erase(digits, '.');

  Decimal decimal;
  COVEY_CHECK(absl::SimpleAtoi(digits, &decimal.digits));
  COVEY_CHECK(absl::SimpleAtoi(text.substr(mark + 1), &decimal.exponent));
  decimal.exponent -= static_cast<int>(digits.size()) - (number < 0 ? 2 : 1);
  return decimal;
}

// How many times 10^exponent goes into `decimal`, rounded down. It stops growing far beyond any
// count that is exact.
__int128 InUnits(Decimal decimal, int exponent) {
  constexpr __int128 kHuge = __int128{1} << 100;
  __int128 units = decimal.digits;
  for (int e = decimal.exponent; e > exponent && -kHuge < units && units < kHuge; --e) units *= 10;
  for (int e = decimal.exponent; e < exponent; ++e) units = (units < 0 ? units - 9 : units) / 10;
  return units;
}

}  // namespace

std::optional<Steps> Steps::Of(const v1::Range& range) {
  const Decimal min = ToDecimal(range.min());
  Steps steps;
  if (range.min() == range.max() && !range.integer()) {
    steps.first_ = min.digits;
    steps.exponent_ = min.exponent;
    return steps;
  }

  const Decimal step = ToDecimal(range.has_step() ? range.step() : 1);
  steps.exponent_ = range.integer() ? 0 : std::min(min.exponent, step.exponent);
  const __int128 first = InUnits(min, steps.exponent_);
  const __int128 last = InUnits(ToDecimal(range.max()), steps.exponent_);
  constexpr int64_t kTenToTheExactDigits = 1'000'000'000'000'000;
  const int64_t largest = range.integer() ? kLargestWhole : kTenToTheExactDigits;
  if (first < -largest || last > largest) return std::nullopt;

  steps.first_ = static_cast<int64_t>(first);
  steps.step_ = static_cast<int64_t>(std::min(InUnits(step, steps.exponent_), last - first + 1));
  steps.size_ = static_cast<uint64_t>((last - first) / steps.step_) + 1;
  return steps;
}

double Steps::At(uint64_t index) const {
  const int64_t units = first_ + static_cast<int64_t>(index) * step_;
  double number = 0;
  COVEY_CHECK(absl::SimpleAtod(absl::StrCat(units, "e", exponent_), &number));
  return number;
}

std::optional<uint64_t> Steps::IndexOf(double number) const {
  const __int128 index = (InUnits(ToDecimal(number), exponent_) - first_) / step_;
  if (index < 0 || index >= size_ || At(static_cast<uint64_t>(index)) != number)
    return std::nullopt;
  return static_cast<uint64_t>(index);
}

}  // namespace covey::head
