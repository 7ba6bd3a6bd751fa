// The optimizers that model the loss with Gaussian processes.

#pragma once

#include <memory>

#include "head/optimize/optimizer.h"

namespace covey::head {

// `domain` must outlive each.
std::unique_ptr<Optimizer> MakeGaussianProcess(const Domain& domain,
                                               const OptimizerOptions& options);

// The Gaussian processes, until a search is so long that TPE is the better use of time.
std::unique_ptr<Optimizer> MakeAuto(const Domain& domain, const OptimizerOptions& options);

}  // namespace covey::head
