#include "head/search/space_domain.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include <absl/container/inlined_vector.h>

namespace covey::head {
namespace {

constexpr double kDoesNotApply = std::numeric_limits<double>::quiet_NaN();

std::optional<double> FiniteNumberOf(const v1::Value& value) {
  if (value.has_integer()) return static_cast<double>(value.integer());
  if (value.has_real() && std::isfinite(value.real())) return value.real();
  return std::nullopt;
}

double StepOf(const v1::Range& range) { return range.has_step() ? range.step() : 1; }

}  // namespace

bool IsOrdered(const v1::Parameter& parameter) {
  if (parameter.has_range()) return true;
  std::vector<double> numbers;
  for (const v1::Value& value : parameter.values()) {
    const std::optional<double> number = FiniteNumberOf(value);
    if (!number) return false;
    numbers.push_back(*number);
  }
  return numbers.size() >= 3 &&
         (std::ranges::is_sorted(numbers) || std::ranges::is_sorted(numbers, std::greater()));
}

SpaceDomain::Ruler::Ruler(const Dimension& dimension)
    : dimension_(dimension),
      axis_{.ordered = IsOrdered(dimension.parameter()),
            .levels = dimension.finite() ? dimension.size() : 0,
            .conditional = !dimension.parameter().when().empty()} {
  const v1::Range& range = dimension.parameter().range();
  low_ = range.min();
  high_ = range.max();
  if (dimension.finite()) {
    if (range.log()) first_ = std::max(range.min() / StepOf(range), 1e-300);
    low_ = range.log() ? std::max(first_ - 0.5, first_ / 2) : -0.5;
    high_ = first_ + static_cast<double>(axis_.levels) - 0.5;
  }
  // The logarithms of very near numbers may be equal.
  log_ = range.log() && std::log(low_) < std::log(high_);
  if (log_) {
    low_ = std::log(low_);
    high_ = std::log(high_);
  }
}

double SpaceDomain::Ruler::Snap(double coordinate) const {
  if (axis_.levels == 0) return std::clamp(coordinate, 0.0, 1.0);
  return CoordinateOfIndex(IndexAt(coordinate));
}

v1::Value SpaceDomain::Ruler::ValueAt(double coordinate) const {
  if (axis_.levels > 0) return dimension_.At(IndexAt(coordinate));
  const v1::Range& range = dimension_.parameter().range();
  v1::Value value;
  value.set_real(std::clamp(NumberAt(coordinate), range.min(), range.max()));
  // The way through logarithms would miss the bounds by a little.
  if (coordinate == 0) value.set_real(range.min());
  if (coordinate == 1) value.set_real(range.max());
  return value;
}

std::optional<double> SpaceDomain::Ruler::CoordinateOf(const v1::Value& value) const {
  if (axis_.levels > 0) {
    if (const auto index = dimension_.IndexOf(value)) return CoordinateOfIndex(*index);
  }
  const std::optional<double> number = FiniteNumberOf(value);
  if (!number || !axis_.ordered) return std::nullopt;
  if (axis_.levels > 0) return CoordinateOfIndex(IndexNearest(*number));
  const v1::Range& range = dimension_.parameter().range();
  return CoordinateOfNumber(std::clamp(*number, range.min(), range.max()));
}

uint64_t SpaceDomain::Ruler::IndexAt(double coordinate) const {
  const double place =
      axis_.ordered ? NumberAt(std::clamp(coordinate, 0.0, 1.0)) - first_ : coordinate;
  const double index = std::clamp(std::round(place), 0.0, static_cast<double>(axis_.levels));
  return std::min(static_cast<uint64_t>(index), axis_.levels - 1);
}

double SpaceDomain::Ruler::CoordinateOfIndex(uint64_t index) const {
  const auto place = static_cast<double>(index);
  return axis_.ordered ? CoordinateOfNumber(first_ + place) : place;
}

uint64_t SpaceDomain::Ruler::IndexNearest(double number) const {
  const v1::Parameter& parameter = dimension_.parameter();
  if (parameter.has_range()) {
    const double steps = (number - parameter.range().min()) / StepOf(parameter.range());
    return IndexAt(CoordinateOfNumber(first_ + std::max(steps, 0.0)));
  }
  const auto distance = [&](const v1::Value& value) {
    return std::abs(*FiniteNumberOf(value) - number);
  };
  return std::ranges::min_element(parameter.values(), {}, distance) - parameter.values().begin();
}

double SpaceDomain::Ruler::CoordinateOfNumber(double number) const {
  const double place = log_ ? std::log(number) : number;
  if (place <= low_) return 0;
  if (place >= high_) return 1;
  // Halved only where the width would overflow, since the narrowest range has no half.
  const double scale = std::isinf(high_ - low_) ? 0.5 : 1;
  return (place * scale - low_ * scale) / (high_ * scale - low_ * scale);
}

double SpaceDomain::Ruler::NumberAt(double coordinate) const {
  const double place = std::lerp(low_, high_, coordinate);
  return log_ ? std::exp(place) : place;
}

SpaceDomain::SpaceDomain(const Space& space) : space_(space) {
  for (const Dimension& dimension : space.dimensions()) {
    const Axis axis = rulers_.emplace_back(dimension).axis();
    has_conditions_ |= axis.conditional;
    axis_of_.push_back(axis.levels == 1 ? std::nullopt : std::optional(axes_.size()));
    if (axis_of_.back()) axes_.push_back(axis);
  }
}

void SpaceDomain::Snap(std::span<double> x) const {
  for (size_t i = 0; i < rulers_.size(); ++i) {
    if (axis_of_[i]) x[*axis_of_[i]] = rulers_[i].Snap(x[*axis_of_[i]]);
  }
  if (!has_conditions_) return;
  absl::InlinedVector<bool, 64> applies;
  const auto holds = [&](const Space::Condition& condition) {
    if (!applies[condition.parent]) return false;
    const std::optional<size_t> axis = axis_of_[condition.parent];
    return !axis || std::ranges::binary_search(condition.indexes,
                                               rulers_[condition.parent].IndexAt(x[*axis]));
  };
  for (size_t i = 0; i < rulers_.size(); ++i) {
    applies.push_back(std::ranges::all_of(space_.conditions(i), holds));
    if (!applies.back() && axis_of_[i]) x[*axis_of_[i]] = kDoesNotApply;
  }
}

Coordinates SpaceDomain::AtFractions(std::span<const double> fractions) const {
  Coordinates x(axes_.size());
  for (size_t i = 0; i < rulers_.size(); ++i) {
    if (!axis_of_[i]) continue;
    const v1::Value value = space_.dimensions()[i].AtFraction(fractions[*axis_of_[i]]);
    x[*axis_of_[i]] = *rulers_[i].CoordinateOf(value);
  }
  Snap(x);
  return x;
}

v1::Point SpaceDomain::PointAt(const Coordinates& x) const {
  v1::Point point;
  for (size_t i = 0; i < rulers_.size(); ++i) {
    const Dimension& dimension = space_.dimensions()[i];
    if (!axis_of_[i]) {
      Assign(dimension, dimension.At(0), point);
    } else if (!std::isnan(x[*axis_of_[i]])) {
      Assign(dimension, rulers_[i].ValueAt(x[*axis_of_[i]]), point);
    }
  }
  return has_conditions_ ? space_.Project(point) : point;
}

std::optional<Coordinates> SpaceDomain::CoordinatesOf(const v1::Point& point) const {
  const Space::Values values = space_.ValuesOf(point);
  Coordinates x(axes_.size());
  std::vector<size_t> unknown;
  for (size_t i = 0; i < rulers_.size(); ++i) {
    if (!axis_of_[i]) continue;
    const std::optional<double> coordinate =
        values[i] == nullptr ? std::nullopt : rulers_[i].CoordinateOf(*values[i]);
    x[*axis_of_[i]] = coordinate.value_or(0);
    if (!coordinate) unknown.push_back(*axis_of_[i]);
  }
  Snap(x);
  const auto matters = [&](size_t axis) { return !std::isnan(x[axis]); };
  if (std::ranges::any_of(unknown, matters)) return std::nullopt;
  return x;
}

}  // namespace covey::head
