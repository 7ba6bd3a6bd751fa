// The part of a domain that one model describes, and its coordinates there.

#pragma once

#include <Eigen/Core>
#include <span>

#include "head/optimize/optimizer.h"

namespace covey::head {

class Region {
 public:
  // The whole domain. `axes` must outlive it.
  explicit Region(std::span<const Axis> axes);

  // The points within `reach` of `centre` along each ordered axis, that make the same choices. An
  // integer can always reach its next values.
  Region(const Domain& domain, const Coordinates& centre, const Eigen::VectorXd& reach);

  // `x` as a Kernel takes it: the region is within -1 to 1 on each ordered axis.
  Eigen::VectorXd Embed(const Coordinates& x) const;

  // A row for each.
  Eigen::MatrixXd Embed(std::span<const Sample* const> samples) const;

  // The other way, to the nearest point of the region. The result has no NaN, and is not snapped.
  Coordinates Locate(const Eigen::VectorXd& point) const;

  // The region's corners, embedded.
  const Eigen::VectorXd& low() const { return low_; }
  const Eigen::VectorXd& high() const { return high_; }

 private:
  std::span<const Axis> axes_;
  Eigen::VectorXd origin_;
  Eigen::VectorXd unit_;
  Eigen::VectorXd low_;
  Eigen::VectorXd high_;
};

// Distances in which an axis counts for as much as it matters to the loss.
class Metric {
 public:
  // `axes` must outlive it. `relevances` are positive factors on the gaps along each.
  Metric(std::span<const Axis> axes, const Eigen::VectorXd& relevances);

  // A weighted root mean square of the gaps, so from 0 to 1 in any dimension. Different choices are
  // as far apart as the ends of an ordered axis.
  double Distance(const Coordinates& a, const Coordinates& b) const;

  // How far along each axis a box reaches whose corners are `distance` from its centre.
  Eigen::VectorXd Reach(double distance) const;

 private:
  std::span<const Axis> axes_;

  // Of unit length.
  Eigen::VectorXd weights_;
};

}  // namespace covey::head
