// Finds a local minimum of a smooth function within a box.

#pragma once

#include <Eigen/Core>
#include <functional>

namespace covey::head {

// Returns its value at `x` and sets `gradient`. Infinite or NaN where it is not defined.
using SmoothFunction = std::function<double(const Eigen::VectorXd& x, Eigen::VectorXd& gradient)>;

struct Descent {
  Eigen::VectorXd low;
  Eigen::VectorXd high;

  // The length of the first step, when nothing is known of the curvature.
  double first_step = 1;

  // It ends after this many calls, or a step that gains less than `tolerance`.
  int evaluations = 0;
  double tolerance = 0;
};

// Moves `x` downhill by projected L-BFGS, and returns the value there: infinity if `function` is
// not defined at the start.
double Descend(const SmoothFunction& function, const Descent& descent, Eigen::VectorXd& x);

}  // namespace covey::head
