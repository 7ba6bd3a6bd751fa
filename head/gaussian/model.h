// A Gaussian process over warped losses.

#pragma once

#include <Eigen/Core>
#include <span>
#include <vector>

#include "head/gaussian/belief.h"
#include "head/gaussian/kernel.h"
#include "head/gaussian/warp.h"
#include "head/optimize/optimizer.h"

namespace covey::head {

// Of the warped loss, without its noise. Gradients are in the point, and empty unless asked for.
struct Prediction {
  double mean = 0;
  double deviation = 0;
  Eigen::VectorXd mean_gradient;
  Eigen::VectorXd deviation_gradient;
};

// Fit it before asking for predictions.
class Model {
 public:
  struct Data {
    // As Kernel takes them.
    Eigen::MatrixXd points;

    // Finite, and not all the same.
    Eigen::VectorXd losses;

    // 1 for a loss that is only a rough guide, else 0. Those get a noise of their own.
    Eigen::VectorXd rough;
  };

  // What one fit leaves for the next, which has nearly the same data.
  struct Memory {
    Eigen::VectorXd parameters;
    int fits = 0;
  };

  Model(std::span<const Axis> axes, Data data);

  // Finds the most probable parameters of the kernel, the noise and the warp, in bounded time.
  // False if rounding defeats it, and then the model is of no use.
  [[nodiscard]] bool Fit(Memory& memory);

  // Supposes that the losses at `points` will be as predicted. That removes the doubt which makes
  // their surroundings attractive. Returns the lowest of those losses.
  double Expect(const Eigen::MatrixXd& points);

  Prediction Predict(const Eigen::VectorXd& x, bool gradients = false) const;

  // The lowest mean at any point of the data. With noise, the lowest loss would be too good to
  // beat.
  double best() const { return best_; }

  // The deviation of the noise.
  double noise() const;

  // How much each axis matters, as a factor on distances along it. They are around 1.
  Eigen::VectorXd Relevances() const;

  // What Fit minimises: minus the logarithm of the posterior density of `parameters`. It leaves
  // the model with those. Not after Expect.
  double Misfit(const Eigen::VectorXd& parameters, Eigen::VectorXd& gradient);

  // The losses, as predictions have them.
  const Eigen::VectorXd& warped_losses() const { return warped_.values; }

 private:
  Eigen::VectorXd FreshStart(int turn) const;

  // The prior's part of Misfit. Adds to `gradient`.
  double Improbability(const Eigen::VectorXd& parameters, Eigen::VectorXd& gradient) const;

  // Takes `parameters` as the model's. False if rounding defeats the factorisation.
  bool Adopt(const Eigen::VectorXd& parameters);

  Data data_;
  Kernel kernel_;
  Warp warp_;
  Kernel::Pairs pairs_;
  std::vector<Belief> beliefs_;

  Eigen::VectorXd parameters_;
  Warp::Warped warped_;
  Eigen::VectorXd noises_;

  // Its lower triangle is the Cholesky factor of the covariance.
  Eigen::MatrixXd factor_;

  // The inverse of the covariance, times the warped losses.
  Eigen::VectorXd weights_;
  double best_ = 0;
};

}  // namespace covey::head
