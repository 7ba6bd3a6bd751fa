#include "head/optimize/parzen.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace covey::head {

Parzen::Parzen(const std::vector<Axis>& axes, std::span<const size_t> covered,
               std::span<const Kernel> kernels, std::span<const double> widths, double prior_weight)
    : axes_(axes),
      covered_(covered),
      kernels_(kernels),
      widths_(widths),
      total_weight_(prior_weight),
      centers_(Eigen::ArrayXXd::Zero(std::ssize(kernels) + 1, std::ssize(covered))),
      presence_(centers_),
      log_weights_(centers_.rows()) {
  for (int row = 0; row < std::ssize(kernels); ++row) {
    total_weight_ += kernels[row].weight;
    log_weights_[row] = std::log(kernels[row].weight);
    for (int column = 0; column < std::ssize(covered); ++column) {
      const double center = (*kernels[row].center)[covered[column]];
      if (std::isnan(center)) continue;
      centers_(row, column) = center;
      presence_(row, column) = 1;
    }
  }
  log_weights_[std::ssize(kernels)] = std::log(prior_weight);
  log_weights_ -= std::log(total_weight_);
}

void Parzen::Draw(const Domain& domain, Random& random, Coordinates& x) const {
  double share = random.Uniform() * total_weight_;
  const auto kernel = std::ranges::find_if(kernels_, [&](const Kernel& next) {
    share -= next.weight;
    return share < 0;
  });
  const Coordinates center =
      kernel != kernels_.end() ? *kernel->center : domain.AtFractions(random.Uniforms(x.size()));
  for (const size_t i : covered_) {
    const bool flat = std::isnan(center[i]);
    if (!axes_[i].ordered) {
      const bool at_random = flat || random.Uniform() < widths_[i];
      x[i] = at_random ? static_cast<double>(random.Below(axes_[i].levels)) : center[i];
    } else if (flat) {
      x[i] = random.Uniform();
    } else {
      // A second try keeps most draws off the bounds, but a best value there is still hit exactly.
      x[i] = center[i] + widths_[i] * random.Normal();
      if (x[i] < 0 || x[i] > 1)
        x[i] = std::clamp(center[i] + widths_[i] * random.Normal(), 0.0, 1.0);
    }
  }
}

double Parzen::LogDensity(const Coordinates& x) const {
  // Each term is relative to the flat density.
  Eigen::ArrayXd terms = log_weights_;
  for (int column = 0; column < std::ssize(covered_); ++column) {
    const size_t i = covered_[column];
    if (std::isnan(x[i])) continue;
    const double width = widths_[i];
    const auto offsets = centers_.col(column) - x[i];
    if (axes_[i].ordered) {
      const double peak = -std::log(width * std::sqrt(2 * std::numbers::pi));
      terms += presence_.col(column) * (peak - offsets.square() * (0.5 / (width * width)));
    } else {
      const double same = std::log(width + (1 - width) * static_cast<double>(axes_[i].levels));
      terms += presence_.col(column) * (same + offsets.abs().min(1) * (std::log(width) - same));
    }
  }
  const double largest = terms.maxCoeff();
  double sum = 0;
  for (const double term : terms) {
    // Most kernels are too far away to be worth an exponential.
    if (term > largest - 12) sum += std::exp(term - largest);
  }
  return largest + std::log(sum);
}

}  // namespace covey::head
