#include <memory>

#include "head/gaussian/optimizers.h"

namespace covey::head {
namespace {

// Past this the Gaussian processes see only a small part of the history.
constexpr size_t kMostTrials = 1000;

class AutoOptimizer final : public Optimizer {
 public:
  AutoOptimizer(const Domain& domain, const OptimizerOptions& options)
      : early_(MakeGaussianProcess(domain, options)), late_(MakeTpe(domain, options)) {}

  Proposal Propose(std::span<const Sample> history) override {
    return (history.size() < kMostTrials ? early_ : late_)->Propose(history);
  }

 private:
  std::unique_ptr<Optimizer> early_;
  std::unique_ptr<Optimizer> late_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeAuto(const Domain& domain, const OptimizerOptions& options) {
  return std::make_unique<AutoOptimizer>(domain, options);
}

}  // namespace covey::head
