#include "head/gaussian/region.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "head/optimize/sampling.h"

namespace covey::head {
namespace {

// Closer than this, losses differ by little more than rounding.
constexpr double kLeastReach = 1e-9;

}  // namespace

Region::Region(std::span<const Axis> axes)
    : axes_(axes), origin_(axes.size()), unit_(axes.size()), low_(axes.size()), high_(axes.size()) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool ordered = axes[i].ordered;
    origin_[i] = ordered ? 0.5 : 0;
    unit_[i] = ordered ? 0.5 : 1;
    low_[i] = ordered ? -1 : 0;
    high_[i] = ordered ? 1 : static_cast<double>(axes[i].levels - 1);
  }
}

Region::Region(const Domain& domain, const Coordinates& centre, const Eigen::VectorXd& reach)
    : Region(domain.axes()) {
  const std::vector<double> spacings = SpacingsNear(centre, domain);
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (std::isnan(centre[i])) continue;
    if (!axes_[i].ordered) {
      low_[i] = high_[i] = centre[i];
      continue;
    }
    const double radius = std::max({std::min(reach[i], 0.5), spacings[i], kLeastReach});
    origin_[i] = centre[i];
    unit_[i] = radius;
    low_[i] = std::max(-1.0, -centre[i] / radius);
    high_[i] = std::min(1.0, (1 - centre[i]) / radius);
  }
}

// An axis that does not apply gets one fixed value, so that it adds no distance among the points
// that lack it. The choice that it depends on already sets those apart from the others.
Eigen::VectorXd Region::Embed(const Coordinates& x) const {
  Eigen::VectorXd point(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const double absent = axes_[i].ordered ? 0 : -1;
    point[i] = std::isnan(x[i]) ? absent : (x[i] - origin_[i]) / unit_[i];
  }
  return point;
}

Eigen::MatrixXd Region::Embed(std::span<const Sample* const> samples) const {
  Eigen::MatrixXd points(samples.size(), axes_.size());
  for (size_t i = 0; i < samples.size(); ++i) points.row(i) = Embed(samples[i]->x);
  return points;
}

Coordinates Region::Locate(const Eigen::VectorXd& point) const {
  Coordinates x(axes_.size());
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = origin_[i] + unit_[i] * std::clamp(point[i], low_[i], high_[i]);
    x[i] = axes_[i].ordered ? std::clamp(x[i], 0.0, 1.0) : std::round(x[i]);
  }
  return x;
}

Metric::Metric(std::span<const Axis> axes, const Eigen::VectorXd& relevances)
    : axes_(axes), weights_(relevances.normalized()) {}

double Metric::Distance(const Coordinates& a, const Coordinates& b) const {
  double sum = 0;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const double gap = a[i] - b[i];
    if (std::isnan(gap) || gap == 0) continue;
    const double weighted = weights_[i] * (axes_[i].ordered ? gap : 1);
    sum += weighted * weighted;
  }
  return std::sqrt(sum);
}

Eigen::VectorXd Metric::Reach(double distance) const {
  return weights_.cwiseInverse() * (distance / std::sqrt(weights_.size()));
}

}  // namespace covey::head
