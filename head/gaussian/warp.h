// Losses are seldom on a scale that suits a Gaussian process: some span orders of magnitude, and
// some level off at the worst value, as an accuracy does at chance. A warp is a rising function
// that mends both. Its parameters are fitted with the kernel's.

#pragma once

#include <Eigen/Core>
#include <vector>

#include "head/gaussian/belief.h"

namespace covey::head {

class Warp {
 public:
  static constexpr int kParameters = 3;
  using Parameters = Eigen::Vector3d;

  struct Warped {
    // With mean 0 and variance 1.
    Eigen::VectorXd values;

    // The logarithm of the warp's slope at each loss. It makes likelihoods under different warps
    // comparable.
    Eigen::VectorXd log_slopes;
  };

  // One for each parameter.
  static std::vector<Belief> Beliefs();

  // Those that leave the losses in proportion.
  static Parameters Straight();

  // `losses` are finite, and not all the same.
  explicit Warp(const Eigen::VectorXd& losses);

  Warped Apply(const Parameters& parameters) const;

 private:
  // The losses, from 0 for the best to 1 for the worst.
  Eigen::ArrayXd shares_;

  // The median of those above 0.
  double typical_;
};

}  // namespace covey::head
