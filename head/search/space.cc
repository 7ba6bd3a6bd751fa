#include "head/search/space.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

// An explicit fma leaves the compiler no choice of how to round.
double Between(double low, double high, double fraction) {
  return std::clamp(std::fma(high, fraction, low * (1 - fraction)), low, high);
}

// low * (high / low)^fraction, by one geometric mean for each bit of `fraction`. Products and
// square roots round alike on every machine, which pow and exp do not.
double LogBetween(double low, double high, double fraction) {
  for (int bit = 0; bit < std::numeric_limits<double>::digits; ++bit) {
    const double middle = std::clamp(std::sqrt(low) * std::sqrt(high), low, high);
    fraction *= 2;
    if (fraction >= 1) {
      low = middle;
      fraction -= 1;
    } else {
      high = middle;
    }
  }
  return low;
}

void Assign(const Dimension& dimension, v1::Value value, v1::Point& point) {
  v1::Assignment& assignment = *point.add_values();
  assignment.set_name(dimension.name());
  *assignment.mutable_value() = std::move(value);
}

}  // namespace

std::string ValueKey(const v1::Value& value) {
  switch (value.kind_case()) {
    case v1::Value::kInteger:
      return absl::StrCat(value.integer());
    case v1::Value::kReal: {
      const double real = value.real();
      const bool whole = std::trunc(real) == real && std::abs(real) < 0x1p63;
      return whole ? absl::StrCat(static_cast<int64_t>(real)) : FormatNumber(real);
    }
    case v1::Value::kBoolean:
      return value.boolean() ? "true" : "false";
    default:
      return absl::StrCat("'", value.text());
  }
}

std::string PointKey(const v1::Point& point) {
  std::string key;
  for (const v1::Assignment& assignment : point.values()) {
    key += ValueKey(assignment.value());
    key += '\0';  // No value holds one.
  }
  return key;
}

bool IsStepped(const v1::Range& range) {
  return range.has_step() || range.integer() || range.min() == range.max();
}

Dimension::Dimension(v1::Parameter parameter) : parameter_(std::move(parameter)) {
  for (const v1::Value& value : parameter_.values()) value_keys_.insert(ValueKey(value));
  if (parameter_.has_range() && IsStepped(parameter_.range())) {
    steps_ = Steps::Of(parameter_.range());
    COVEY_CHECK(steps_.has_value());
  }
}

uint64_t Dimension::size() const { return steps_ ? steps_->size() : parameter_.values_size(); }

v1::Value Dimension::At(uint64_t index) const {
  COVEY_CHECK(index < size());
  if (!steps_) return parameter_.values(static_cast<int>(index));
  v1::Value value;
  if (parameter_.range().integer()) {
    value.set_integer(static_cast<int64_t>(steps_->At(index)));
  } else {
    value.set_real(steps_->At(index));
  }
  return value;
}

bool Dimension::Contains(const v1::Value& value) const {
  if (!steps_) return value_keys_.contains(ValueKey(value));
  if (!value.has_integer()) return value.has_real() && steps_->Contains(value.real());
  // A large integer is not the same value as the nearest double.
  v1::Value nearest;
  nearest.set_real(static_cast<double>(value.integer()));
  return ValueKey(nearest) == ValueKey(value) && steps_->Contains(nearest.real());
}

v1::Value Dimension::AtFraction(double fraction) const {
  if (finite()) return At(IndexAtFraction(fraction));
  const v1::Range& range = parameter_.range();
  v1::Value value;
  value.set_real((range.log() ? LogBetween : Between)(range.min(), range.max(), fraction));
  return value;
}

uint64_t Dimension::IndexAtFraction(double fraction) const {
  const v1::Range& range = parameter_.range();
  const auto count = static_cast<double>(size());
  double place = fraction * count;
  if (range.log() && size() > 1) {
    // Counted in steps from 0. Each value takes the stretch from itself to the next one.
    const double first = range.min() / (range.has_step() ? range.step() : 1);
    place = LogBetween(first, first + count, fraction) - first;
  }
  return std::min(static_cast<uint64_t>(place), size() - 1);
}

Space::Space(const google::protobuf::RepeatedPtrField<v1::Parameter>& parameters) {
  dimensions_.reserve(parameters.size());
  for (const v1::Parameter& parameter : parameters) dimensions_.emplace_back(parameter);
}

bool Space::finite() const { return std::ranges::all_of(dimensions_, &Dimension::finite); }

int64_t Space::size() const {
  int64_t size = dimensions_.empty() ? 0 : 1;
  for (const Dimension& dimension : dimensions_) {
    if (__builtin_mul_overflow(size, dimension.size(), &size)) return kCountless;
  }
  return size;
}

v1::Point Space::At(uint64_t index) const {
  std::vector<uint64_t> indexes(dimensions_.size());
  for (size_t i = dimensions_.size(); i-- > 0;) {
    indexes[i] = index % dimensions_[i].size();
    index /= dimensions_[i].size();
  }
  v1::Point point;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    Assign(dimensions_[i], dimensions_[i].At(indexes[i]), point);
  }
  return point;
}

bool Space::Contains(const v1::Point& point) const {
  return std::ranges::equal(dimensions_, point.values(),
                            [](const Dimension& dimension, const v1::Assignment& assignment) {
                              return dimension.Contains(assignment.value());
                            });
}

v1::Point Space::AtFractions(const std::vector<double>& fractions) const {
  v1::Point point;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    Assign(dimensions_[i], dimensions_[i].AtFraction(fractions[i]), point);
  }
  return point;
}

}  // namespace covey::head
