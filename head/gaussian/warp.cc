#include "head/gaussian/warp.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace covey::head {
namespace {

// A Box-Cox transform with a power and an offset, which is relative to the typical loss. Then a
// logarithm of the distance to a ceiling, which does nothing when the ceiling is high.
enum WarpParameter { kPower, kLogOffset, kLogCeiling };

}  // namespace

std::vector<Belief> Warp::Beliefs() {
  return {
      {.mean = 0.8, .deviation = 0.6, .low = -1, .high = 2},  // kPower
      {.mean = -1, .deviation = 1.2, .low = -5, .high = 3},   // kLogOffset
      {.mean = 1, .deviation = 1.5, .low = -4, .high = 12},   // kLogCeiling
  };
}

Warp::Parameters Warp::Straight() { return {1, 0, 8}; }

Warp::Warp(const Eigen::VectorXd& losses)
    : shares_((losses.array() - losses.minCoeff()) / (losses.maxCoeff() - losses.minCoeff())) {
  std::vector<double> above;
  std::ranges::copy_if(shares_, std::back_inserter(above), [](double share) { return share > 0; });
  const auto middle = above.begin() + std::ssize(above) / 2;
  std::ranges::nth_element(above, middle);
  // The floor keeps powers of its inverse finite.
  typical_ = std::max(*middle, 1e-30);
}

Warp::Warped Warp::Apply(const Parameters& parameters) const {
  // At 0 the formula is 0 / 0, and this close to it the difference cannot be seen.
  const double power = std::abs(parameters[kPower]) < 1e-9 ? 1e-9 : parameters[kPower];
  const double offset = typical_ * std::exp(parameters[kLogOffset]);
  const double ceiling = std::exp(parameters[kLogCeiling]);
  const double top = std::expm1(power * std::log1p(1 / offset));
  const double log_first_slope = std::log(power / (top * offset));

  Warped warped{Eigen::VectorXd(shares_.size()), Eigen::VectorXd(shares_.size())};
  for (Eigen::Index i = 0; i < shares_.size(); ++i) {
    const double logarithm = std::log1p(shares_[i] / offset);
    warped.values[i] = -std::log(1 + ceiling - std::expm1(power * logarithm) / top);
    warped.log_slopes[i] = log_first_slope + (power - 1) * logarithm + warped.values[i];
  }
  warped.values.array() -= warped.values.mean();
  const double deviation = warped.values.norm() / std::sqrt(shares_.size());
  warped.values /= deviation;
  warped.log_slopes.array() -= std::log(deviation);
  return warped;
}

}  // namespace covey::head
