#include "head/gaussian/model.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "head/gaussian/descent.h"

namespace covey::head {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// The parameters are the warp's, the logarithms of two variances of noise, and the kernel's.
constexpr int kNoise = Warp::kParameters;
constexpr int kRoughNoise = kNoise + 1;
constexpr int kKernel = kRoughNoise + 1;
constexpr int kRelevances = kKernel + Kernel::kFirstRelevance;

// Trials crowd where losses are low, so their mean is no guide to the level elsewhere. This
// variance on a constant leaves the level to be inferred.
constexpr double kLevelVariance = 4;

// Keeps a variance positive in spite of rounding.
constexpr double kLeastVariance = 1e-12;

// How many evaluations of the likelihood a descent can afford: about 25 ms' worth.
int AffordableEvaluations(Index points, Index axes) {
  const double pairs = 0.5 * static_cast<double>(points * points);
  const double nanoseconds = pairs * (30 + 4.0 * axes + 0.4 * points);
  return static_cast<int>(std::clamp(25e6 / nanoseconds, 3.0, 30.0));
}

// The lower triangle of the inverse of factor × factor'. By blocks, to skip the zeros.
MatrixXd InverseFromFactor(const MatrixXd& factor) {
  constexpr Index kBlock = 16;
  const Index size = factor.rows();
  MatrixXd inverse = MatrixXd::Identity(size, size);
  for (Index first = 0; first < size; first += kBlock) {
    const Index rest = size - first;
    const auto lower = factor.bottomRightCorner(rest, rest).triangularView<Eigen::Lower>();
    auto columns = inverse.block(first, first, rest, std::min(kBlock, rest));
    lower.solveInPlace(columns);
    lower.transpose().solveInPlace(columns);
  }
  return inverse;
}

}  // namespace

Model::Model(std::span<const Axis> axes, Data data)
    : data_(std::move(data)),
      kernel_(axes),
      warp_(data_.losses),
      pairs_(kernel_.PairAll(data_.points)),
      beliefs_(Warp::Beliefs()) {
  beliefs_.push_back({-7, 4, -18, 1});
  beliefs_.push_back({-3, 2, -10, 1});
  for (const Belief& belief : Kernel::Beliefs()) beliefs_.push_back(belief);
  beliefs_.insert(beliefs_.end(), axes.size(), {0, 0.8, -9, 5});
}

// The likelihood has several peaks, since what is jagged may be noise, or fine detail along each
// axis. Fresh starts take turns at these readings.
VectorXd Model::FreshStart(int turn) const {
  VectorXd start(beliefs_.size());
  for (Index i = 0; i < start.size(); ++i) start[i] = beliefs_[i].mean;
  start[kNoise] = -4;
  if (turn % 2 == 1) {
    start[kKernel + Kernel::kJointVariance] = -4;
    start[kKernel + Kernel::kSingleVariance] = -1;
    start[kKernel + Kernel::kSingleSharpness] = 3.5;
  }
  return start;
}

void Model::Fit(Memory& memory) {
  const int affordable = AffordableEvaluations(data_.points.rows(), data_.points.cols());
  Descent descent{.low = VectorXd(beliefs_.size()),
                  .high = VectorXd(beliefs_.size()),
                  .first_step = 0.5,
                  .evaluations = std::min(affordable, int(10)),
                  .tolerance = 0.01};
  for (Index i = 0; i < descent.low.size(); ++i) {
    descent.low[i] = beliefs_[i].low;
    descent.high[i] = beliefs_[i].high;
  }
  const SmoothFunction misfit = [this](const VectorXd& x, VectorXd& gradient) {
    return Misfit(x, gradient);
  };

  double least = std::numeric_limits<double>::infinity();
  if (memory.fits > 0) least = Descend(misfit, descent, memory.parameters);
  const int kFreshEvery = 4;
  if (memory.fits % kFreshEvery == 0 || std::isinf(least)) {
    VectorXd fresh = FreshStart(memory.fits / kFreshEvery);
    descent.evaluations = affordable;
    if (Descend(misfit, descent, fresh) <= least) memory.parameters = std::move(fresh);
  }
  ++memory.fits;

  // A fresh start has noise enough to be factorised, and a descent takes no step that cannot be.
  Adopt(memory.parameters);
  best_ = (warped_.values - noises_.cwiseProduct(weights_)).minCoeff();
}

bool Model::Adopt(const VectorXd& parameters) {
  parameters_ = parameters;
  kernel_.Set(parameters.tail(parameters.size() - kKernel));
  warped_ = warp_.Apply(parameters.head<Warp::kParameters>());
  noises_ = std::exp(parameters[kNoise]) + std::exp(parameters[kRoughNoise]) * data_.rough.array();

  const Index size = data_.points.rows();
  const VectorXd covariances = kernel_.Covariances(pairs_);
  factor_.setZero(size, size);
  for (Index i = 0, row = 0; i < size; row += size - i, ++i) {
    factor_.col(i).tail(size - i) = covariances.segment(row, size - i).array() + kLevelVariance;
  }
  factor_.diagonal() += noises_;
  const Eigen::LLT<Eigen::Ref<MatrixXd>> in_place(factor_);
  weights_ = in_place.solve(warped_.values);
  return in_place.info() == Eigen::Success;
}

double Model::Improbability(const VectorXd& parameters, VectorXd& gradient) const {
  double sum = 0;
  for (Index i = 0; i < parameters.size(); ++i) {
    const Belief& belief = beliefs_[i];
    const double off = (parameters[i] - belief.mean) / belief.deviation;
    if (i < kRelevances) {
      sum += off * off / 2;
      gradient[i] += off / belief.deviation;
    } else {
      // Student's t with 3 degrees of freedom: axes are alike until the data object, and then one
      // may well not matter at all.
      sum += 2 * std::log1p(off * off / 3);
      gradient[i] += 4 * off / (3 + off * off) / belief.deviation;
    }
  }
  return sum;
}

double Model::Misfit(const VectorXd& parameters, VectorXd& gradient) {
  if (!Adopt(parameters)) return std::numeric_limits<double>::infinity();

  // The derivative in each covariance. One below the diagonal counts for its mirror image too.
  const Index size = data_.points.rows();
  const MatrixXd inverse = InverseFromFactor(factor_);
  VectorXd slopes(pairs_.gaps.rows());
  for (Index i = 0, row = 0; i < size; row += size - i, ++i) {
    slopes.segment(row, size - i) = (inverse.col(i) - weights_[i] * weights_).tail(size - i);
    slopes[row] /= 2;
  }
  const VectorXd noise_slopes = (inverse.diagonal() - weights_.cwiseAbs2()) / 2;

  gradient.resize(parameters.size());
  gradient.tail(parameters.size() - kKernel) = kernel_.ParameterGradient(pairs_, slopes);
  gradient[kNoise] = std::exp(parameters[kNoise]) * noise_slopes.sum();
  gradient[kRoughNoise] = std::exp(parameters[kRoughNoise]) * noise_slopes.dot(data_.rough);
  for (int i = 0; i < Warp::kParameters; ++i) {
    // The warp is cheap enough for finite differences.
    constexpr double kStep = 1e-6;
    const Warp::Warped moved =
        warp_.Apply(parameters.head<Warp::kParameters>() + kStep * Warp::Parameters::Unit(i));
    gradient[i] = (weights_.dot(moved.values - warped_.values) -
                   (moved.log_slopes - warped_.log_slopes).sum()) /
                  kStep;
  }
  return weights_.dot(warped_.values) / 2 + factor_.diagonal().array().log().sum() -
         warped_.log_slopes.sum() + Improbability(parameters, gradient);
}

double Model::Expect(const MatrixXd& points) {
  double lowest = std::numeric_limits<double>::infinity();
  for (Index i = 0; i < points.rows(); ++i) {
    const VectorXd x = points.row(i);
    VectorXd row = kernel_.Covariances(kernel_.Pair(x, data_.points)).array() + kLevelVariance;
    lowest = std::min(lowest, row.dot(weights_));
    factor_.triangularView<Eigen::Lower>().solveInPlace(row);
    const double variance = kernel_.Variance(x) + kLevelVariance - row.squaredNorm();

    // The factor gains a row. The new weight is 0, since a loss that is as predicted moves no mean.
    const Index size = factor_.rows();
    factor_.conservativeResizeLike(MatrixXd::Zero(size + 1, size + 1));
    factor_.row(size).head(size) = row;
    factor_(size, size) = std::sqrt(std::max(variance, 0.0) + std::exp(parameters_[kNoise]));
    weights_.conservativeResizeLike(VectorXd::Zero(size + 1));
    data_.points.conservativeResize(size + 1, Eigen::NoChange);
    data_.points.row(size) = x;
  }
  return lowest;
}

Prediction Model::Predict(const VectorXd& x, bool gradients) const {
  const Kernel::Pairs pairs = kernel_.Pair(x, data_.points);
  VectorXd solved = kernel_.Covariances(pairs).array() + kLevelVariance;
  Prediction prediction{.mean = solved.dot(weights_)};
  const auto lower = factor_.triangularView<Eigen::Lower>();
  lower.solveInPlace(solved);
  const double variance = kernel_.Variance(x) + kLevelVariance - solved.squaredNorm();
  prediction.deviation = std::sqrt(std::max(variance, kLeastVariance));
  if (!gradients) return prediction;

  lower.transpose().solveInPlace(solved);
  const MatrixXd slopes = kernel_.PointGradients(x, data_.points, pairs);
  prediction.mean_gradient = slopes.transpose() * weights_;
  prediction.deviation_gradient =
      (kernel_.VarianceGradient(x) / 2 - slopes.transpose() * solved) / prediction.deviation;
  return prediction;
}

double Model::noise() const { return std::exp(parameters_[kNoise] / 2); }

VectorXd Model::Relevances() const {
  const VectorXd logarithms = parameters_.tail(data_.points.cols());
  return ((logarithms.array() - logarithms.mean()) / 2).exp();
}

}  // namespace covey::head
