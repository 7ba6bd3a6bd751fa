// Trial for trial, the Gaussian processes do better than TPE and CMA-ES on most spaces, even those
// of choices alone or of hundreds of axes. But a proposal takes a hundred times as long, and they
// see only a part of a long history. So they start every search, and TPE takes over most of a long
// one.

#include <memory>

#include "head/gaussian/optimizers.h"

namespace covey::head {
namespace {

// From then on they make one proposal in this many. It is odd, so that their own turns, which go by
// twos and fours, all come up.
constexpr size_t kLateShare = 7;

// How many trials the Gaussian processes choose alone. A very large budget means that trials are
// cheap, so that the time to choose them matters sooner.
size_t HandOverAt(const OptimizerOptions& options) {
  return options.budget.value_or(0) > 5000 ? 300 : 1000;
}

class AutoOptimizer final : public Optimizer {
 public:
  AutoOptimizer(const Domain& domain, const OptimizerOptions& options)
      : hand_over_at_(HandOverAt(options)),
        gaussian_(MakeGaussianProcess(domain, options)),
        tpe_(MakeTpe(domain, options)) {}

  Proposal Propose(std::span<const Sample> history) override {
    const bool gaussian = history.size() < hand_over_at_ || history.size() % kLateShare == 0;
    return (gaussian ? gaussian_ : tpe_)->Propose(history);
  }

 private:
  const size_t hand_over_at_;
  const std::unique_ptr<Optimizer> gaussian_;
  const std::unique_ptr<Optimizer> tpe_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeAuto(const Domain& domain, const OptimizerOptions& options) {
  return std::make_unique<AutoOptimizer>(domain, options);
}

}  // namespace covey::head
