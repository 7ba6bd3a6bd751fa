#include "head/gaussian/acquisition.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace covey::head {
namespace {

using Kind = OptimizerOptions::Acquisition;

// Below this the normal density underflows, and the leading term of its tail is as good.
constexpr double kFarTail = -25;

// How many deviations below the mean the lower bound is.
constexpr double kBoundDeviations = 2;

// The probability of improvement asks for this many deviations of the losses, or it would creep.
constexpr double kLeastImprovement = 0.01;

double LogDensity(double z) { return -(z * z + std::log(2 * std::numbers::pi)) / 2; }
double Cumulative(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

// A function of a prediction, and its derivatives.
struct Score {
  double value;
  double by_mean;
  double by_deviation;
};

Score LogProbabilityBelow(double limit, double mean, double deviation) {
  const double z = (limit - mean) / deviation;
  const double value = z < kFarTail ? LogDensity(z) - std::log(-z) : std::log(Cumulative(z));
  const double slope = z < kFarTail ? -z - 1 / z : std::exp(LogDensity(z) - value);
  return {value, -slope / deviation, -slope * z / deviation};
}

Score LogExpectedImprovement(double best, double mean, double deviation) {
  const double z = (best - mean) / deviation;
  double value = 0;
  double slope = 0;
  if (z < kFarTail) {
    value = LogDensity(z) - 2 * std::log(-z);
    slope = -z - 2 / z;
  } else {
    const double below = Cumulative(z);
    const double improvement = std::exp(LogDensity(z)) + z * below;
    value = std::log(improvement);
    slope = below / improvement;
  }
  return {value + std::log(deviation), -slope / deviation, (1 - slope * z) / deviation};
}

Score Promise(Kind kind, double best, double mean, double deviation) {
  if (kind == Kind::kExpectedImprovement) return LogExpectedImprovement(best, mean, deviation);
  if (kind == Kind::kLowerBound) return {kBoundDeviations * deviation - mean, -1, kBoundDeviations};
  return LogProbabilityBelow(best - kLeastImprovement, mean, deviation);
}

}  // namespace

double Acquisition::Worth(const Eigen::VectorXd& point, Eigen::VectorXd* gradient) const {
  const Prediction expected = loss->Predict(point, gradient != nullptr);
  const Score promise = Promise(kind, best, expected.mean, daring * expected.deviation);
  if (gradient != nullptr) {
    *gradient = promise.by_mean * expected.mean_gradient +
                daring * promise.by_deviation * expected.deviation_gradient;
  }
  if (failure == nullptr) return promise.value;

  // Failures that strike at random are fitted as noise, and then count the same everywhere.
  const Prediction risk = failure->Predict(point, gradient != nullptr);
  const Eigen::VectorXd& labels = failure->warped().values;
  const double spread = std::hypot(risk.deviation, failure->noise());
  const Score safety = LogProbabilityBelow(
      labels.minCoeff() + 0.3 * (labels.maxCoeff() - labels.minCoeff()), risk.mean, spread);
  const double w = 2;
  if (gradient != nullptr) {
    *gradient += w * (safety.by_mean * risk.mean_gradient +
                      safety.by_deviation * risk.deviation / spread * risk.deviation_gradient);
  }
  return promise.value + w * safety.value;
}

}  // namespace covey::head
