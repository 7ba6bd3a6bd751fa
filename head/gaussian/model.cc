#include "head/gaussian/model.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <iterator>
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

// One more trial moves the parameters little, so a few steps keep up with them.
constexpr int kWarmEvaluations = 10;
constexpr int kFreshEvaluations = 30;
constexpr int kFreshStartEvery = 4;

// How many evaluations of the likelihood a descent can afford: about 25 ms' worth. By estimate and
// not by the clock, so that proposals can be repeated.
int AffordableEvaluations(Index points, Index axes) {
  const double pairs = 0.5 * static_cast<double>(points * points);
  const double nanoseconds = pairs * (30 + 4.0 * axes + 0.4 * points);
  return static_cast<int>(std::max(25e6 / nanoseconds, 3.0));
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

// With that many more rows and columns of zeros.
MatrixXd Padded(const MatrixXd& matrix, Index rows, Index columns) {
  MatrixXd padded = MatrixXd::Zero(matrix.rows() + rows, matrix.cols() + columns);
  padded.topLeftCorner(matrix.rows(), matrix.cols()) = matrix;
  return padded;
}

}  // namespace

Model::Model(std::span<const Axis> axes, Data data)
    : data_(std::move(data)),
      kernel_(axes),
      warp_(data_.losses),
      pairs_(kernel_.PairAll(data_.points)),
      beliefs_(Warp::Beliefs()) {
  beliefs_.push_back({.mean = -6, .deviation = 4, .low = -18, .high = 1});  // kNoise
  beliefs_.push_back({.mean = -3, .deviation = 2, .low = -10, .high = 1});  // kRoughNoise
  std::ranges::copy(Kernel::Beliefs(), std::back_inserter(beliefs_));
  beliefs_.insert(beliefs_.end(), axes.size(), {.mean = 0, .deviation = 1, .low = -9, .high = 5});
}

// The likelihood has a peak for each way to read the data, and a descent stays on the one where it
// starts. So fresh starts take turns at the readings.
VectorXd Model::FreshStart(int turn) const {
  enum Reading { kSmoothWithNoise, kDetailAlongAxes, kExactQuadratic, kReadings };
  VectorXd start(beliefs_.size());
  for (Index i = 0; i < start.size(); ++i) start[i] = beliefs_[i].mean;
  start[kNoise] = -4;
  auto kernel = start.segment<Kernel::kFirstRelevance>(kKernel);
  if (turn % kReadings == kDetailAlongAxes) {
    kernel[Kernel::kJointVariance] = -4;
    kernel[Kernel::kSingleVariance] = -1;
    kernel[Kernel::kSingleSharpness] = 3.5;
  } else if (turn % kReadings == kExactQuadratic) {
    start.head<Warp::kParameters>() = Warp::Straight();
    start[kNoise] = kernel[Kernel::kJointVariance] = kernel[Kernel::kSingleVariance] = -10;
    kernel.tail<Kernel::kFirstRelevance - Kernel::kLinearVariance>().setOnes();
  }
  return start;
}

bool Model::Fit(Memory& memory) {
  const int affordable = AffordableEvaluations(data_.points.rows(), data_.points.cols());
  Descent descent{.low = VectorXd(beliefs_.size()),
                  .high = VectorXd(beliefs_.size()),
                  .first_step = 0.5,
                  .evaluations = std::min(affordable, kWarmEvaluations),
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
  if (memory.fits % kFreshStartEvery == 0 || std::isinf(least)) {
    VectorXd fresh = FreshStart(memory.fits / kFreshStartEvery);
    descent.evaluations = std::min(affordable, kFreshEvaluations);
    if (Descend(misfit, descent, fresh) <= least) memory.parameters = std::move(fresh);
  }
  ++memory.fits;

  if (!Adopt(memory.parameters)) return false;
  best_ = (warped_.values - noises_.cwiseProduct(weights_)).minCoeff();
  return true;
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
  return in_place.info() == Eigen::Success && weights_.allFinite();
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
    factor_ = Padded(factor_, 1, 1);
    factor_.row(size).head(size) = row;
    factor_(size, size) = std::sqrt(std::max(variance, 0.0) + std::exp(parameters_[kNoise]));
    weights_ = Padded(weights_, 1, 0);
    data_.points = Padded(data_.points, 1, 0);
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
