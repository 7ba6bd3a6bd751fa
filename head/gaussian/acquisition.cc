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

// Between the labels of success and failure: a little on the safe side of the middle.
constexpr double kTolerableRisk = 0.4;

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

// Where the doubt is less than the noise, one more trial teaches little. Without this discount
// (augmented expected improvement), trials would gather around one lucky result.
Score Discounted(Score score, double deviation, double noise) {
  const double spread = std::hypot(deviation, noise);
  score.value += std::log(deviation * deviation / (spread * (spread + noise)));
  score.by_deviation += 2 / deviation - deviation / spread * (1 / spread + 1 / (spread + noise));
  return score;
}

Score Promise(Kind kind, double best, const Prediction& loss, double noise) {
  if (kind == Kind::kLowerBound) {
    return {kBoundDeviations * loss.deviation - loss.mean, -1, kBoundDeviations};
  }
  return Discounted(kind == Kind::kExpectedImprovement
                        ? LogExpectedImprovement(best, loss.mean, loss.deviation)
                        : LogProbabilityBelow(best - kLeastImprovement, loss.mean, loss.deviation),
                    loss.deviation, noise);
}

// The logarithm of the chance that a trial does not fail. Failures that strike at random are fitted
// as noise, and then count the same everywhere.
Score Safety(const Model& failure, const Prediction& risk) {
  const Eigen::VectorXd& labels = failure.warped_losses();
  const double limit = std::lerp(labels.minCoeff(), labels.maxCoeff(), kTolerableRisk);
  const double spread = std::hypot(risk.deviation, failure.noise());
  Score safety = LogProbabilityBelow(limit, risk.mean, spread);
  safety.by_deviation *= risk.deviation / spread;
  return safety;
}

Eigen::VectorXd GradientOf(const Score& score, const Prediction& prediction) {
  return score.by_mean * prediction.mean_gradient +
         score.by_deviation * prediction.deviation_gradient;
}

}  // namespace

double Acquisition::Worth(const Eigen::VectorXd& point, Eigen::VectorXd* gradient) const {
  const Prediction expected = loss->Predict(point, gradient != nullptr);
  const Score promise = Promise(kind, best, expected, loss->noise());
  if (gradient != nullptr) *gradient = GradientOf(promise, expected);
  if (failure == nullptr) return promise.value;

  // A model that is sure of itself promises next to nothing where trials succeed, and any doubt
  // left where they fail would outweigh every risk. So the promise is compressed.
  const Prediction risk = failure->Predict(point, gradient != nullptr);
  const Score safety = Safety(*failure, risk);
  if (gradient != nullptr) {
    *gradient = *gradient / std::hypot(1, promise.value) + caution * GradientOf(safety, risk);
  }
  return std::asinh(promise.value) + caution * safety.value;
}

}  // namespace covey::head
