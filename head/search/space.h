// The space that a search explores. Every searcher sees the parameters through these classes.

#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "covey/v1/experiment.pb.h"
#include "head/search/steps.h"

namespace covey::head {

// Equal for values that are the same, however they are written: 1 and 1.0, or 0.001 and 1e-3.
std::string ValueKey(const v1::Value& value);

// Equal for points that have the same values in the same order.
std::string PointKey(const v1::Point& point);

// Whether `range` has a finite number of values.
bool IsStepped(const v1::Range& range);

// The values that one parameter can take.
class Dimension {
 public:
  // `parameter` must have passed the experiment's check, and must repeat no value.
  explicit Dimension(v1::Parameter parameter);

  const std::string& name() const { return parameter_.name(); }
  bool finite() const { return !parameter_.has_range() || steps_.has_value(); }

  // For a finite dimension only. A range's values ascend.
  uint64_t size() const;
  v1::Value At(uint64_t index) const;
  bool Contains(const v1::Value& value) const;

  // The value that lies `fraction` of the way along, from 0 to 1. Evenly spread fractions give
  // evenly spread values, or logarithms for a log range. The same on every machine, to the bit.
  v1::Value AtFraction(double fraction) const;

 private:
  uint64_t IndexAtFraction(double fraction) const;

  v1::Parameter parameter_;
  std::optional<Steps> steps_;
  absl::flat_hash_set<std::string> value_keys_;
};

// Every combination of the parameters' values. With no parameters, it is finite and empty.
class Space {
 public:
  // Stands for the size of a space that has at least this many points.
  static constexpr int64_t kCountless = std::numeric_limits<int64_t>::max();

  explicit Space(const google::protobuf::RepeatedPtrField<v1::Parameter>& parameters);

  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  bool finite() const;

  // For a finite space only. The last parameter changes fastest. A point has its values in the
  // order of the parameters.
  int64_t size() const;
  v1::Point At(uint64_t index) const;
  bool Contains(const v1::Point& point) const;

  // The point that has each dimension at its own fraction.
  v1::Point AtFractions(const std::vector<double>& fractions) const;

 private:
  std::vector<Dimension> dimensions_;
};

}  // namespace covey::head
