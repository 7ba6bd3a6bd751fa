#include "head/search/space.h"

#include <algorithm>
#include <cmath>
#include <limits>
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

// A range's Normal, in fractions of the stretch that Dimension::AtFraction covers.
Bell BellOf(const v1::Range& range, const std::optional<Steps>& steps) {
  // Halved, so that the widest range has a width.
  const auto place = [&](double number) { return (range.log() ? ExactLog(number) : number) / 2; };
  double low = place(range.min());
  double high = place(range.max());
  const v1::Normal& normal = range.normal();
  const double mean = normal.has_mean() ? normal.mean() / 2 : low / 2 + high / 2;
  const double deviation = normal.has_deviation() ? normal.deviation() / 2 : (high - low) / 6;
  if (steps) {
    // A step takes the stretch around it, or in a log range the stretch up to the next one.
    const double step = range.has_step() ? range.step() : 1;
    const double last = steps->At(steps->size() - 1);
    if (!range.log()) low -= step / 4;
    high = range.log() ? ExactLog(last / 2 + step / 2) / 2 + place(2) : last / 2 + step / 4;
  }
  return {(mean - low) / (high - low), deviation / (high - low)};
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
    key += assignment.name();
    key += '\0';  // No name or value holds one.
    key += ValueKey(assignment.value());
    key += '\0';
  }
  return key;
}

bool IsStepped(const v1::Range& range) {
  return range.has_step() || range.integer() || range.min() == range.max();
}

Dimension::Dimension(v1::Parameter parameter) : parameter_(std::move(parameter)) {
  for (int i = 0; i < parameter_.values_size(); ++i) {
    indexes_.emplace(ValueKey(parameter_.values(i)), i);
  }
  if (parameter_.has_range() && IsStepped(parameter_.range())) {
    steps_ = Steps::Of(parameter_.range());
    COVEY_CHECK(steps_.has_value());
  }
  if (parameter_.range().has_normal() && (!steps_ || steps_->size() > 1)) {
    bell_ = BellOf(parameter_.range(), steps_);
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

std::optional<uint64_t> Dimension::IndexOf(const v1::Value& value) const {
  if (!steps_) {
    const auto found = indexes_.find(ValueKey(value));
    return found == indexes_.end() ? std::nullopt : std::optional(found->second);
  }
  if (value.has_real() && std::isfinite(value.real())) return steps_->IndexOf(value.real());
  if (!value.has_integer()) return std::nullopt;
  // A large integer is not the same value as the nearest double.
  v1::Value nearest;
  nearest.set_real(static_cast<double>(value.integer()));
  return ValueKey(nearest) == ValueKey(value) ? steps_->IndexOf(nearest.real()) : std::nullopt;
}

v1::Value Dimension::AtFraction(double fraction) const {
  if (bell_) fraction = bell_->Quantile(fraction);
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
  for (const v1::Parameter& parameter : parameters) {
    std::vector<Condition>& conditions = conditions_.emplace_back();
    for (const v1::Condition& given : parameter.when()) {
      Condition& condition = conditions.emplace_back();
      condition.parent = places_.at(given.parameter());
      for (const v1::Value& value : given.values()) {
        condition.indexes.push_back(dimensions_[condition.parent].IndexOf(value).value());
      }
      std::ranges::sort(condition.indexes);
    }
    places_.emplace(parameter.name(), dimensions_.size());
    dimensions_.emplace_back(parameter);
  }
}

bool Space::finite() const { return std::ranges::all_of(dimensions_, &Dimension::finite); }

Space::Values Space::ValuesOf(const v1::Point& point) const {
  Values values(dimensions_.size());
  for (const v1::Assignment& assignment : point.values()) {
    const auto found = places_.find(assignment.name());
    if (found != places_.end()) values[found->second] = &assignment.value();
  }
  return values;
}

std::vector<bool> Space::RuledOut(const Values& values) const {
  std::vector<bool> ruled_out(dimensions_.size());
  const auto fails = [&](const Condition& condition) {
    if (ruled_out[condition.parent]) return true;
    const v1::Value* value = values[condition.parent];
    if (value == nullptr) return false;
    const std::optional<uint64_t> index = dimensions_[condition.parent].IndexOf(*value);
    return !index || !std::ranges::binary_search(condition.indexes, *index);
  };
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    ruled_out[i] = std::ranges::any_of(conditions_[i], fails);
  }
  return ruled_out;
}

v1::Point Space::Project(const v1::Point& point) const { return Assemble(ValuesOf(point)); }

bool Space::Contains(const v1::Point& point) const {
  const Values values = ValuesOf(point);
  const std::vector<bool> ruled_out = RuledOut(values);
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    if (ruled_out[i]) continue;
    if (values[i] == nullptr || !dimensions_[i].Contains(*values[i])) return false;
  }
  return true;
}

v1::Point Space::AtFractions(const std::vector<double>& fractions, const v1::Point& given) const {
  Values values = ValuesOf(given);
  std::vector<v1::Value> drawn(dimensions_.size());
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    if (values[i] != nullptr) continue;
    drawn[i] = dimensions_[i].AtFraction(fractions[i]);
    values[i] = &drawn[i];
  }
  return Assemble(values);
}

v1::Point Space::Assemble(const Values& values) const {
  const std::vector<bool> ruled_out = RuledOut(values);
  v1::Point point;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    if (values[i] != nullptr && !ruled_out[i]) Assign(dimensions_[i], *values[i], point);
  }
  return point;
}

void Assign(const Dimension& dimension, v1::Value value, v1::Point& point) {
  v1::Assignment& assignment = *point.add_values();
  assignment.set_name(dimension.name());
  *assignment.mutable_value() = std::move(value);
}

}  // namespace covey::head
