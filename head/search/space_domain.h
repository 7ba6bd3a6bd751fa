#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "head/optimize/optimizer.h"
#include "head/search/space.h"

namespace covey::head {

// Whether an optimizer may take near values of `parameter` to be alike: it is a range, or a list of
// three or more numbers that only rise or only fall.
bool IsOrdered(const v1::Parameter& parameter);

// A Space as an optimizer sees it, with an axis for each dimension that has several values. It may
// have none, and is then of no use to an optimizer.
class SpaceDomain : public Domain {
 public:
  // `space` must outlive it.
  explicit SpaceDomain(const Space& space);

  const std::vector<Axis>& axes() const override { return axes_; }
  void Snap(std::span<double> x) const override;
  Coordinates AtFractions(std::span<const double> fractions) const override;

  // `x` must be snapped.
  v1::Point PointAt(const Coordinates& x) const;

  // A number that is no value of an ordered axis counts as the nearest that is. Gives nothing if a
  // value is missing, or has no nearest.
  std::optional<Coordinates> CoordinatesOf(const v1::Point& point) const;

 private:
  // Places one dimension's values along an axis.
  class Ruler {
   public:
    explicit Ruler(const Dimension& dimension);

    const Axis& axis() const { return axis_; }
    double Snap(double coordinate) const;
    v1::Value ValueAt(double coordinate) const;
    std::optional<double> CoordinateOf(const v1::Value& value) const;

    // For a finite dimension only.
    uint64_t IndexAt(double coordinate) const;

   private:
    double CoordinateOfIndex(uint64_t index) const;
    uint64_t IndexNearest(double number) const;
    double CoordinateOfNumber(double number) const;
    double NumberAt(double coordinate) const;

    const Dimension& dimension_;
    Axis axis_;
    bool log_ = false;

    // A finite dimension's values stand at the numbers first_, first_ + 1, and so on.
    double first_ = 0;

    // The numbers at the coordinates 0 and 1, or their logarithms.
    double low_ = 0;
    double high_ = 0;
  };

  const Space& space_;
  std::vector<Axis> axes_;

  // By dimension.
  std::vector<Ruler> rulers_;
  std::vector<std::optional<size_t>> axis_of_;
  bool has_conditions_ = false;
};

}  // namespace covey::head
