// The models of one region, which stand in for the trials that could be run there.

#pragma once

#include <Eigen/Core>
#include <optional>

#include "head/gaussian/evidence.h"
#include "head/gaussian/model.h"
#include "head/gaussian/region.h"
#include "head/optimize/optimizer.h"
#include "head/optimize/sampling.h"

namespace covey::head {

// The models are fitted anew for each proposal, starting from where the last fit ended.
class Surrogate {
 public:
  // `domain` must outlive it. It suggests nothing where the deviation of the noise is above
  // `most_noise`, as a share of that of the losses.
  Surrogate(const Domain& domain, OptimizerOptions::Acquisition acquisition, double most_noise);

  // The most promising point of `region` that is not `visited`, nor close to a running trial.
  // Nothing if it finds none, or if all losses are the same. `evidence` has a finished trial.
  std::optional<Coordinates> Suggest(const Region& region, const Evidence& evidence,
                                     const Visited& visited, Random& random);

  // As of the last suggestion: see Model. All 1 before the first.
  const Eigen::VectorXd& relevances() const { return relevances_; }

 private:
  const Domain& domain_;
  OptimizerOptions::Acquisition acquisition_;
  double most_noise_;
  Model::Memory loss_memory_;
  Model::Memory failure_memory_;
  Eigen::VectorXd relevances_;
};

}  // namespace covey::head
