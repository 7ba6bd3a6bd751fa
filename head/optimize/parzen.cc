#include "head/optimize/parzen.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace covey::head {
namespace {

// Of a kernel's logarithm along one axis, where a flat density has 0 for both.
struct Shape {
  double peak;
  double fall;
};

Shape ShapeOf(const Axis& axis, double width) {
  if (axis.ordered)
    return {-std::log(width * std::sqrt(2 * std::numbers::pi)), 0.5 / (width * width)};
  const double peak = std::log(width + (1 - width) * static_cast<double>(axis.levels));
  return {peak, peak - std::log(width)};
}

}  // namespace

Parzen::Parzen(const std::vector<Axis>& axes, std::span<const size_t> covered,
               std::span<const Kernel> kernels, std::span<const double> widths, double prior_weight)
    : axes_(axes),
      covered_(covered),
      kernels_(kernels),
      widths_(widths),
      total_weight_(prior_weight),
      centers_(Eigen::ArrayXXd::Zero(std::ssize(kernels) + 1, std::ssize(covered))),
      peaks_(centers_),
      falls_(centers_),
      log_weights_(centers_.rows()) {
  for (int row = 0; row < std::ssize(kernels); ++row) {
    total_weight_ += kernels[row].weight;
    log_weights_[row] = std::log(kernels[row].weight);
  }
  for (int column = 0; column < std::ssize(covered); ++column) {
    const size_t i = covered[column];
    const Shape usual = ShapeOf(axes[i], widths[i]);
    for (int row = 0; row < std::ssize(kernels); ++row) {
      const Kernel& kernel = kernels[row];
      if (std::isnan((*kernel.center)[i])) continue;
      const bool widened = axes[i].ordered && kernel.least_width > widths[i];
      const Shape shape = widened ? ShapeOf(axes[i], kernel.least_width) : usual;
      centers_(row, column) = (*kernel.center)[i];
      peaks_(row, column) = shape.peak;
      falls_(row, column) = shape.fall;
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
  Eigen::ArrayXd terms = log_weights_;
  for (int column = 0; column < std::ssize(covered_); ++column) {
    const size_t i = covered_[column];
    if (std::isnan(x[i])) continue;
    terms +=
        peaks_.col(column) - falls_.col(column) * (centers_.col(column) - x[i]).square().min(1);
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
