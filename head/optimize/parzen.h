#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <span>
#include <vector>

#include "head/optimize/optimizer.h"
#include "head/optimize/sampling.h"

namespace covey::head {

// A density over some axes of a domain: a kernel around each of some points, and a flat prior. A
// kernel is flat too along an axis that does not apply to its point.
class Parzen {
 public:
  struct Kernel {
    const Coordinates* center = nullptr;
    double weight = 1;

    // It has at least this deviation along each ordered axis. Draw ignores it.
    double least_width = 0;
  };

  // `widths` has one number for each axis of the domain: a deviation where that is ordered, and
  // else the chance of a choice at random. It keeps views of its arguments.
  Parzen(const std::vector<Axis>& axes, std::span<const size_t> covered,
         std::span<const Kernel> kernels, std::span<const double> widths, double prior_weight);

  // Sets the covered coordinates of `x`, without snapping them.
  void Draw(const Domain& domain, Random& random, Coordinates& x) const;

  // Leaves out the coordinates that are NaN.
  double LogDensity(const Coordinates& x) const;

 private:
  const std::vector<Axis>& axes_;
  std::span<const size_t> covered_;
  std::span<const Kernel> kernels_;
  std::span<const double> widths_;
  double total_weight_ = 0;

  // A row for each kernel and then one for the prior, and a column for each covered axis. The
  // logarithm of a kernel is peak - fall * distance^2, where other choices are at a distance of 1.
  Eigen::ArrayXXd centers_;
  Eigen::ArrayXXd peaks_;
  Eigen::ArrayXXd falls_;
  Eigen::ArrayXd log_weights_;
};

}  // namespace covey::head
