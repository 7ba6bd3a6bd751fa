#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "head/optimize/optimizer.h"
#include "head/optimize/sampling.h"

namespace covey::head {

// The distribution that one run of CMA-ES draws from: a normal one over the ordered axes, and a
// chance for each choice of the others. The rates follow Hansen's tutorial, arXiv:1604.00772.
class Evolution {
 public:
  // `domain` must outlive it.
  Evolution(const Domain& domain, const Coordinates& mean, double sigma);

  // How many ordered axes there are.
  int dimensions() const { return static_cast<int>(ordered_.size()); }

  // Centres it on `x`, where that is not NaN.
  void MoveTo(const Coordinates& x);

  // Snapped.
  Coordinates Draw(Random& random) const;

  // Learns from a generation of `population` points, of which `ranked` did not fail and are given
  // best first. They need not have been drawn from it as it is now.
  void Learn(std::span<const Coordinates* const> ranked, size_t population, Random& random);

  // For a generation that has nothing to teach.
  void Widen();

  // It has become too narrow to find anything new.
  bool converged() const;

 private:
  Eigen::VectorXd StepTo(const Coordinates& x, Random& random) const;
  void LearnNormal(std::span<const Coordinates* const> parents, const Eigen::VectorXd& weights,
                   Random& random);
  void LearnChoices(std::span<const Coordinates* const> parents, const Eigen::VectorXd& weights);

  // Keeps the deviations within bounds, and renews `root_`.
  void Settle();

  const Domain* domain_;
  std::vector<size_t> ordered_;
  int64_t generation_ = 0;

  Eigen::VectorXd mean_;
  double sigma_;
  Eigen::MatrixXd covariance_;
  Eigen::MatrixXd root_;  // Its lower Cholesky factor.
  Eigen::VectorXd sigma_path_;
  Eigen::VectorXd covariance_path_;

  // By ordered axis: its deviation is held up, so that the neighbouring levels are still tried.
  std::vector<bool> at_margin_;

  // By axis, and empty for an ordered one.
  std::vector<std::vector<double>> chances_;
};

}  // namespace covey::head
