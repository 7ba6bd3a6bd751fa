// The space that a search explores. Every searcher sees the parameters through these classes.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "covey/v1/experiment.pb.h"
#include "head/search/bell.h"
#include "head/search/steps.h"

namespace covey::head {

// Equal for values that are the same, however they are written: 1 and 1.0, or 0.001 and 1e-3.
std::string ValueKey(const v1::Value& value);

// Equal for points that have the same names and values in the same order.
std::string PointKey(const v1::Point& point);

// Whether `range` has a finite number of values.
bool IsStepped(const v1::Range& range);

// The values that one parameter can take.
class Dimension {
 public:
  // `parameter` must have passed the experiment's check, and must repeat no value.
  explicit Dimension(v1::Parameter parameter);

  const v1::Parameter& parameter() const { return parameter_; }
  const std::string& name() const { return parameter_.name(); }
  bool finite() const { return !parameter_.has_range() || steps_.has_value(); }

  // For a finite dimension only. A range's values ascend.
  uint64_t size() const;
  v1::Value At(uint64_t index) const;
  std::optional<uint64_t> IndexOf(const v1::Value& value) const;
  bool Contains(const v1::Value& value) const { return IndexOf(value).has_value(); }

  // The value that lies `fraction` of the way along, from 0 to 1. Evenly spread fractions give
  // values that are spread as the parameter asks. The same on every machine, to the bit.
  v1::Value AtFraction(double fraction) const;

 private:
  uint64_t IndexAtFraction(double fraction) const;

  v1::Parameter parameter_;
  std::optional<Steps> steps_;
  std::optional<Bell> bell_;
  absl::flat_hash_map<std::string, uint64_t> indexes_;
};

// The parameters together, with their conditions. A point has its values in their order.
class Space {
 public:
  // A v1.Condition: dimension number `parent` has a value with one of `indexes`, which ascend.
  struct Condition {
    size_t parent = 0;
    std::vector<uint64_t> indexes;
  };

  // One for each dimension, and null where there is none.
  using Values = std::vector<const v1::Value*>;

  // `parameters` must have passed the experiment's check.
  explicit Space(const google::protobuf::RepeatedPtrField<v1::Parameter>& parameters);

  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  const std::vector<Condition>& conditions(size_t dimension) const {
    return conditions_[dimension];
  }
  bool finite() const;

  // The values of `point`, found by their names.
  Values ValuesOf(const v1::Point& point) const;

  // The dimensions that do not apply at `values`, whatever is chosen for those that are null.
  std::vector<bool> RuledOut(const Values& values) const;

  // The values of `point` that have a dimension here, and are not ruled out.
  v1::Point Project(const v1::Point& point) const;

  // For a finite space only: whether `point` has one of the values of each dimension that applies.
  bool Contains(const v1::Point& point) const;

  // The point that has each dimension at its own fraction, unless `given` has a value for it.
  v1::Point AtFractions(const std::vector<double>& fractions, const v1::Point& given = {}) const;

 private:
  v1::Point Assemble(const Values& values) const;

  std::vector<Dimension> dimensions_;
  std::vector<std::vector<Condition>> conditions_;
  absl::flat_hash_map<std::string, size_t> places_;
};

// Adds a value of `dimension` to the end of `point`.
void Assign(const Dimension& dimension, v1::Value value, v1::Point& point);

}  // namespace covey::head
