// How alike the losses at two points are expected to be. It is a sum, and the data decide how much
// each term counts:
//  - a Matérn 5/2 over all axes, for a smooth function of any shape;
//  - a term for each axis alone, so that what a trial shows of one parameter carries over to trials
//    that differ in all the others;
//  - a quadratic trend, which reaches across gaps in the data and sees through roughness.

#pragma once

#include <Eigen/Core>
#include <span>
#include <vector>

#include "head/gaussian/belief.h"
#include "head/optimize/optimizer.h"

namespace covey::head {

// Points have no NaN here, and ordered coordinates are from about -1 to 1. A matrix of points has
// one in each row.
class Kernel {
 public:
  // All are logarithms. A sharpness is one over a squared length. One more for each axis follows:
  // how much it matters, beside the others.
  enum Parameter {
    kJointVariance,
    kJointSharpness,
    kSingleVariance,
    kSingleSharpness,
    kLinearVariance,
    kBowlVariance,
    kSquaresVariance,
    kProductsVariance,
    kFirstRelevance,
  };

  // What the kernel needs to know of some pairs of points, whatever its parameters. A row for each.
  struct Pairs {
    // The squared distance along each axis.
    Eigen::MatrixXd gaps;

    // Each term of the trend, at variance 1.
    Eigen::MatrixXd trends;
  };

  // One for each parameter before kFirstRelevance.
  static std::vector<Belief> Beliefs();

  explicit Kernel(std::span<const Axis> axes);

  void Set(const Eigen::VectorXd& parameters);

  // `x` with each of `points`.
  Pairs Pair(const Eigen::VectorXd& x, const Eigen::MatrixXd& points) const;

  // Each of `points` with itself and those after it: a lower triangle, column by column.
  Pairs PairAll(const Eigen::MatrixXd& points) const;

  Eigen::VectorXd Covariances(const Pairs& pairs) const;

  // The gradient of weights · Covariances(pairs) in the parameters.
  Eigen::VectorXd ParameterGradient(const Pairs& pairs, const Eigen::VectorXd& weights) const;

  // A row for each of `points`: the gradient in `x` of its covariance with `x`. `pairs` are theirs.
  Eigen::MatrixXd PointGradients(const Eigen::VectorXd& x, const Eigen::MatrixXd& points,
                                 const Pairs& pairs) const;

  // The covariance of `x` with itself, and its gradient.
  double Variance(const Eigen::VectorXd& x) const;
  Eigen::VectorXd VarianceGradient(const Eigen::VectorXd& x) const;

 private:
  // Writes the rows of `pairs` from `row` on.
  void Fill(const Eigen::VectorXd& x, const Eigen::Ref<const Eigen::MatrixXd>& points,
            Eigen::Index row, Pairs& pairs) const;

  // 1 for an ordered axis, else 0.
  Eigen::VectorXd ordered_;

  // 1 / axes. It keeps the parameters' meaning the same in any dimension.
  double share_;

  double joint_variance_ = 0;
  double single_variance_ = 0;
  Eigen::Vector4d trend_variances_;

  // What each axis's squared distance is multiplied by.
  Eigen::VectorXd joint_weights_;
  Eigen::VectorXd single_weights_;
};

}  // namespace covey::head
