// The optimizers that model the loss with Gaussian processes.

#pragma once

#include <memory>

#include "head/optimize/optimizer.h"

namespace covey::head {

// `domain` must outlive each.
std::unique_ptr<Optimizer> MakeGaussianProcess(const Domain& domain,
                                               const OptimizerOptions& options);

// Chooses its method by the domain, the budget and the history.
std::unique_ptr<Optimizer> MakeAuto(const Domain& domain, const OptimizerOptions& options);

}  // namespace covey::head
