#include "head/gaussian/model.h"

#include <cmath>
#include <functional>
#include <vector>

#include <gtest/gtest.h>

#include "head/gaussian/acquisition.h"
#include "head/gaussian/descent.h"
#include "head/optimize/sampling.h"

namespace covey::head {
namespace {

using Eigen::VectorXd;
using PointLoss = std::function<double(const VectorXd&)>;

// Two continuous axes, and a choice of two.
const std::vector<Axis> kThreeAxes = {{}, {}, {.ordered = false, .levels = 2}};

VectorXd PointOf(double first, double second, double choice) {
  VectorXd point(3);
  point[0] = first;
  point[1] = second;
  point[2] = choice;
  return point;
}

// Fitted as in a search: again and again, so that each fresh start has had its turn.
Model FittedTo(const PointLoss& loss, int count, Model::Memory& memory, int rough = 0) {
  Random random(5);
  Model::Data data{Eigen::MatrixXd(count, 3), VectorXd(count), VectorXd(count)};
  for (int i = 0; i < count; ++i) {
    const double first = 2 * random.Uniform() - 1;
    const VectorXd point = PointOf(first, 2 * random.Uniform() - 1, i % 2);
    for (int axis = 0; axis < 3; ++axis) data.points(i, axis) = point[axis];
    data.losses[i] = loss(point);
    data.rough[i] = i < rough ? 1 : 0;
  }
  Model model(kThreeAxes, data);
  for (int i = 0; i < 12; ++i) EXPECT_TRUE(model.Fit(memory));
  return model;
}

Model FittedTo(const PointLoss& loss, int count) {
  Model::Memory memory;
  return FittedTo(loss, count, memory);
}

double Rippled(const VectorXd& x) { return std::sin(9 * x[0] * x[1]) + x[0] * x[0] + x[2]; }

// Along the first `axes` of `x`.
void ExpectTrueGradient(const SmoothFunction& function, VectorXd x, Eigen::Index axes) {
  VectorXd gradient;
  VectorXd unused;
  function(x, gradient);
  for (Eigen::Index i = 0; i < axes; ++i) {
    constexpr double kStep = 1e-5;
    x[i] += kStep;
    const double above = function(x, unused);
    x[i] -= 2 * kStep;
    const double slope = (above - function(x, unused)) / (2 * kStep);
    x[i] += kStep;
    EXPECT_NEAR(gradient[i], slope, 1e-3 * (1 + std::abs(slope))) << "along " << i;
  }
}

TEST(Descend, FollowsACurvedValleyToTheWallOfItsBox) {
  const SmoothFunction valley = [](const VectorXd& x, VectorXd& gradient) {
    const double off = x[1] - x[0] * x[0];
    gradient = PointOf(2 * (x[0] - 2) - 40 * off * x[0], 20 * off, 0);
    return (x[0] - 2) * (x[0] - 2) + 10 * off * off;
  };
  VectorXd x = PointOf(-1, 2, 0);
  const Descent descent{.low = PointOf(-3, -3, 0), .high = PointOf(1.5, 3, 0), .evaluations = 100};
  EXPECT_NEAR(Descend(valley, descent, x), 0.25, 1e-6);
  EXPECT_EQ(x[0], 1.5);
  EXPECT_NEAR(x[1], 2.25, 1e-3);
}

TEST(Model, KnowsTheGradientOfItsMisfit) {
  Model::Memory memory;
  Model model = FittedTo(Rippled, 40, memory, /*rough=*/10);
  // Where every term has a say.
  VectorXd parameters = memory.parameters;
  Random random(1);
  for (double& parameter : parameters) parameter = -random.Uniform();
  ExpectTrueGradient(
      [&](const VectorXd& x, VectorXd& gradient) { return model.Misfit(x, gradient); }, parameters,
      parameters.size());
}

TEST(Model, FindsOutWhichAxisMatters) {
  const VectorXd relevances =
      FittedTo([](const VectorXd& x) { return std::sin(5 * x[1]); }, 30).Relevances();
  EXPECT_GT(relevances[1], 10 * relevances[0]);
  EXPECT_GT(relevances[1], 2 * relevances[2]);
}

TEST(Model, TellsNoiseFromSignal) {
  Random random(2);
  const auto noisy = [&](const VectorXd& x) { return x[0] + 0.2 * random.Normal(); };
  // The losses' own deviation is 0.61.
  EXPECT_NEAR(FittedTo(noisy, 60).noise(), 0.2 / 0.61, 0.1);
  EXPECT_LT(FittedTo([](const VectorXd& x) { return x[0]; }, 60).noise(), 0.01);
}

TEST(Model, StraightensLossesThatSpanOrdersOfMagnitude) {
  const Model model = FittedTo([](const VectorXd& x) { return std::exp(6 * x[0]); }, 40);
  const auto mean = [&](double x) { return model.Predict(PointOf(x, 0, 0)).mean; };
  // Unwarped, the second step is 20 times the first.
  EXPECT_NEAR((mean(0.75) - mean(0.25)) / (mean(0.25) - mean(-0.25)), 1, 0.5);
}

TEST(Model, ExpectingAResultRemovesDoubtAndMovesNoMean) {
  Model model = FittedTo(Rippled, 20);
  const VectorXd corner = PointOf(-1, 1, 0);
  const Prediction before = model.Predict(corner);
  EXPECT_NEAR(model.Expect(corner.transpose()), before.mean, 1e-9);
  const Prediction after = model.Predict(corner);
  EXPECT_NEAR(after.mean, before.mean, 1e-9);
  const double spread = std::hypot(before.deviation, model.noise());
  EXPECT_NEAR(after.deviation, before.deviation * model.noise() / spread, 1e-6);
}

TEST(Acquisition, KnowsItsGradientOfEachKindWithAndWithoutFailures) {
  using enum OptimizerOptions::Acquisition;
  const Model loss = FittedTo(Rippled, 20);
  const Model failure = FittedTo([](const VectorXd& x) { return x[0] > 0.4 ? 1 : 0; }, 20);
  for (const auto kind : {kExpectedImprovement, kProbabilityOfImprovement, kLowerBound}) {
    for (const Model* failures : {static_cast<const Model*>(nullptr), &failure}) {
      // The second is out in the tail, where the density underflows.
      for (const double best : {loss.best(), -100.0}) {
        const Acquisition acquisition{kind, &loss, best, failures};
        ExpectTrueGradient(
            [&](const VectorXd& x, VectorXd& gradient) { return acquisition.Worth(x, &gradient); },
            PointOf(0.37, -0.6, 1), 2);
      }
    }
  }
}

}  // namespace
}  // namespace covey::head
