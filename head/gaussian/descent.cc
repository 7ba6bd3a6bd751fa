#include "head/gaussian/descent.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace covey::head {
namespace {

using Eigen::VectorXd;

// The share of the gain promised by the slope that a step must deliver.
constexpr double kSufficientGain = 1e-4;

// A step that was taken, and how the gradient changed over it.
struct Secant {
  VectorXd step;
  VectorXd change;
  double curvature;
};

// The two-loop recursion. Descents are short, so no secant is ever dropped.
VectorXd NewtonDirection(const std::vector<Secant>& secants, VectorXd gradient, double first_step) {
  if (secants.empty()) return -first_step * gradient.normalized();
  std::vector<double> shares(secants.size());
  for (size_t i = secants.size(); i > 0; --i) {
    const Secant& secant = secants[i - 1];
    shares[i - 1] = secant.step.dot(gradient) / secant.curvature;
    gradient -= shares[i - 1] * secant.change;
  }
  gradient *= secants.back().curvature / secants.back().change.squaredNorm();
  for (size_t i = 0; i < secants.size(); ++i) {
    const Secant& secant = secants[i];
    gradient += (shares[i] - secant.change.dot(gradient) / secant.curvature) * secant.step;
  }
  return -gradient;
}

// 0 for each coordinate that the gradient presses against a wall, and 1 for the others.
VectorXd FreeToMove(const Descent& descent, const VectorXd& x, const VectorXd& gradient) {
  VectorXd free(x.size());
  for (Eigen::Index i = 0; i < x.size(); ++i) {
    free[i] = (gradient[i] > 0 ? x[i] > descent.low[i] : x[i] < descent.high[i]) ? 1 : 0;
  }
  return free;
}

}  // namespace

double Descend(const SmoothFunction& function, const Descent& descent, VectorXd& x) {
  x = x.cwiseMax(descent.low).cwiseMin(descent.high);
  VectorXd gradient(x.size());
  double value = function(x, gradient);
  if (!std::isfinite(value)) return std::numeric_limits<double>::infinity();

  std::vector<Secant> secants;
  VectorXd next_gradient(x.size());
  double length = 1;
  for (int evaluation = 1; evaluation < descent.evaluations; ++evaluation) {
    const VectorXd free = FreeToMove(descent, x, gradient);
    const VectorXd direction =
        NewtonDirection(secants, gradient.cwiseProduct(free), descent.first_step)
            .cwiseProduct(free);
    if (!direction.allFinite() || direction.dot(gradient) >= 0) break;

    const VectorXd next = (x + length * direction).cwiseMax(descent.low).cwiseMin(descent.high);
    VectorXd step = next - x;
    const double gain = value - function(next, next_gradient);
    if (!std::isfinite(gain) || gain <= std::max(0.0, -kSufficientGain * step.dot(gradient))) {
      length /= 4;
      continue;
    }

    VectorXd change = (next_gradient - gradient).cwiseProduct(free);
    const double curvature = step.dot(change);
    if (curvature > 0) secants.push_back({std::move(step), std::move(change), curvature});
    x = next;
    value -= gain;
    gradient.swap(next_gradient);
    if (gain < descent.tolerance && length >= 1) break;
    length = curvature > 0 ? 1 : 2 * length;
  }
  return value;
}

}  // namespace covey::head
