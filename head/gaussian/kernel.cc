#include "head/gaussian/kernel.h"

#include <cmath>

namespace covey::head {
namespace {

using Eigen::ArrayXd;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// The bowl is one curvature for all axes, which few trials suffice to learn. The squares let each
// axis depart from it, and the products let the valley lie at a slant.
enum Trend { kLinear, kBowl, kSquares, kProducts, kTrends };

// The Matérn 5/2, and its derivative in the weighted squared distance.
struct Matern {
  Matern(const MatrixXd& gaps, const VectorXd& weights)
      : distance((gaps * weights).array().sqrt()), decay((-distance).exp()) {}

  auto value() const { return (1 + distance + distance.square() * (1.0 / 3)) * decay; }
  auto slope() const { return (1 + distance) * decay * (-1.0 / 6); }

  ArrayXd distance;
  ArrayXd decay;
};

// The term of one axis is the fourth power of this: a rational quadratic, which is close to a bell
// curve and needs no exponential for each axis of each pair.
auto SingleRoot(const MatrixXd& gaps, const VectorXd& weights, Index axis) {
  return (1 + weights[axis] * gaps.col(axis).array()).inverse();
}

}  // namespace

std::vector<Belief> Kernel::Beliefs() {
  return {
      {.mean = -0.5, .deviation = 2, .low = -14, .high = 7},  // kJointVariance
      {.mean = 2.5, .deviation = 1.5, .low = -4, .high = 8},  // kJointSharpness
      {.mean = -2, .deviation = 2, .low = -14, .high = 6},    // kSingleVariance
      {.mean = 0, .deviation = 2, .low = -5, .high = 6},      // kSingleSharpness
      {.mean = -1, .deviation = 2.5, .low = -14, .high = 6},  // kLinearVariance
      {.mean = 0, .deviation = 2.5, .low = -14, .high = 6},   // kBowlVariance
      {.mean = -2, .deviation = 2.5, .low = -14, .high = 6},  // kSquaresVariance
      {.mean = -2, .deviation = 2.5, .low = -14, .high = 6},  // kProductsVariance
  };
}

Kernel::Kernel(std::span<const Axis> axes)
    : ordered_(axes.size()), share_(1.0 / static_cast<double>(axes.size())) {
  for (Index i = 0; i < ordered_.size(); ++i) ordered_[i] = axes[i].ordered ? 1 : 0;
}

void Kernel::Set(const VectorXd& parameters) {
  const VectorXd values = parameters.array().exp();
  joint_variance_ = values[kJointVariance];
  single_variance_ = values[kSingleVariance] * share_;
  trend_variances_ = values.segment<kTrends>(kLinearVariance);
  joint_weights_ = values.tail(ordered_.size()) * (values[kJointSharpness] * share_);
  single_weights_ = values.tail(ordered_.size()) * values[kSingleSharpness];
}

void Kernel::Fill(const VectorXd& x, const Eigen::Ref<const MatrixXd>& points, Index row,
                  Pairs& pairs) const {
  auto gaps = pairs.gaps.middleRows(row, points.rows()).array();
  auto trends = pairs.trends.middleRows(row, points.rows()).array();
  trends.setZero();
  for (Index axis = 0; axis < x.size(); ++axis) {
    const auto column = points.col(axis).array();
    if (ordered_[axis] == 0) {
      gaps.col(axis) = (column != x[axis]).cast<double>();
      continue;
    }
    gaps.col(axis) = (column - x[axis]).square();
    trends.col(kLinear) += column * (x[axis] * share_);
    trends.col(kBowl) += column.square();
    trends.col(kSquares) += column.square() * (x[axis] * x[axis] * share_);
  }
  trends.col(kBowl) *= x.cwiseProduct(ordered_).squaredNorm() * share_ * share_;
  trends.col(kProducts) = trends.col(kLinear).square();
}

Kernel::Pairs Kernel::Pair(const VectorXd& x, const MatrixXd& points) const {
  Pairs pairs{MatrixXd(points.rows(), points.cols()), MatrixXd(points.rows(), +kTrends)};
  Fill(x, points, 0, pairs);
  return pairs;
}

Kernel::Pairs Kernel::PairAll(const MatrixXd& points) const {
  const Index count = points.rows() * (points.rows() + 1) / 2;
  Pairs pairs{MatrixXd(count, points.cols()), MatrixXd(count, +kTrends)};
  Index row = 0;
  for (Index i = 0; i < points.rows(); ++i) {
    Fill(points.row(i), points.bottomRows(points.rows() - i), row, pairs);
    row += points.rows() - i;
  }
  return pairs;
}

VectorXd Kernel::Covariances(const Pairs& pairs) const {
  VectorXd sum = pairs.trends * trend_variances_;
  sum.array() += joint_variance_ * Matern(pairs.gaps, joint_weights_).value();
  for (Index axis = 0; axis < ordered_.size(); ++axis) {
    sum.array() +=
        single_variance_ * SingleRoot(pairs.gaps, single_weights_, axis).square().square();
  }
  return sum;
}

VectorXd Kernel::ParameterGradient(const Pairs& pairs, const VectorXd& weights) const {
  VectorXd gradient = VectorXd::Zero(kFirstRelevance + ordered_.size());
  const Matern matern(pairs.gaps, joint_weights_);
  const VectorXd joint_slopes = joint_variance_ * weights.array() * matern.slope();
  gradient[kJointVariance] = joint_variance_ * (weights.array() * matern.value()).sum();
  for (int trend = 0; trend < kTrends; ++trend) {
    gradient[kLinearVariance + trend] =
        trend_variances_[trend] * pairs.trends.col(trend).dot(weights);
  }
  ArrayXd root(weights.size());
  for (Index axis = 0; axis < ordered_.size(); ++axis) {
    root = SingleRoot(pairs.gaps, single_weights_, axis);
    const auto terms = single_variance_ * weights.array() * root.square().square();
    const double single = 4 * (terms * (root - 1)).sum();
    const double joint = joint_weights_[axis] * pairs.gaps.col(axis).dot(joint_slopes);
    gradient[kSingleVariance] += terms.sum();
    gradient[kSingleSharpness] += single;
    gradient[kJointSharpness] += joint;
    gradient[kFirstRelevance + axis] = single + joint;
  }
  return gradient;
}

MatrixXd Kernel::PointGradients(const VectorXd& x, const MatrixXd& points,
                                const Pairs& pairs) const {
  const ArrayXd joint_slopes = joint_variance_ * Matern(pairs.gaps, joint_weights_).slope();
  const ArrayXd linear =
      share_ * (trend_variances_[kLinear] +
                2 * trend_variances_[kProducts] * pairs.trends.col(kLinear).array());
  const ArrayXd bowl =
      share_ * share_ * trend_variances_[kBowl] * (points.cwiseAbs2() * ordered_).array();
  MatrixXd gradients = MatrixXd::Zero(points.rows(), points.cols());
  for (Index axis = 0; axis < x.size(); ++axis) {
    if (ordered_[axis] == 0) continue;
    const auto column = points.col(axis).array();
    const ArrayXd root = SingleRoot(pairs.gaps, single_weights_, axis);
    const double single_slope = -4 * single_variance_ * single_weights_[axis];
    const auto slopes =
        joint_weights_[axis] * joint_slopes + single_slope * root.cube() * root.square();
    gradients.col(axis) =
        2 * (x[axis] - column) * slopes + linear * column +
        2 * x[axis] * (bowl + share_ * trend_variances_[kSquares] * column.square());
  }
  return gradients;
}

double Kernel::Variance(const VectorXd& x) const {
  const auto squares = x.cwiseProduct(ordered_).array().square();
  const double length = share_ * squares.sum();
  return joint_variance_ + single_variance_ / share_ + trend_variances_[kLinear] * length +
         (trend_variances_[kBowl] + trend_variances_[kProducts]) * length * length +
         trend_variances_[kSquares] * share_ * squares.square().sum();
}

VectorXd Kernel::VarianceGradient(const VectorXd& x) const {
  const auto along = x.array() * ordered_.array();
  const double length = share_ * along.square().sum();
  return 2 * share_ * along *
         (trend_variances_[kLinear] +
          2 * (trend_variances_[kBowl] + trend_variances_[kProducts]) * length +
          2 * trend_variances_[kSquares] * along.square());
}

}  // namespace covey::head
