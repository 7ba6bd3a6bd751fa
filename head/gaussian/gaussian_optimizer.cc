// Bayesian optimisation at two scales. One model of the whole domain finds the right valley, but it
// cannot resolve the bottom, where differences are small beside those elsewhere. So it takes turns
// with a model of the best trial's surroundings alone, which has its own warp and length scales.

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "head/gaussian/evidence.h"
#include "head/gaussian/optimizers.h"
#include "head/gaussian/region.h"
#include "head/gaussian/selection.h"
#include "head/gaussian/surrogate.h"
#include "head/optimize/sampling.h"

namespace covey::head {
namespace {

// The most finished trials that a model is fitted to. It keeps a number for each axis of each pair.
size_t ModelCapacity(size_t axes) {
  return static_cast<size_t>(std::clamp(1000 / std::sqrt(axes), 16.0, 150.0));
}

size_t StartupTrials(const OptimizerOptions& options, size_t axes) {
  if (options.startup_trials) return *options.startup_trials;
  const int64_t affordable = options.budget ? std::max<int64_t>(*options.budget / 4, 4) : 50;
  return std::min<int64_t>({int64_t(6 + axes), affordable, 50});
}

class GaussianOptimizer final : public Optimizer {
 public:
  GaussianOptimizer(const Domain& domain, const OptimizerOptions& options)
      : domain_(domain),
        options_(options),
        startup_trials_(StartupTrials(options, axes().size())),
        capacity_(ModelCapacity(axes().size())),
        sobol_(axes().size(), options.seed),
        whole_(domain, acquisition()),
        near_(domain, acquisition()) {}

  Proposal Propose(std::span<const Sample> history) override {
    visited_.Update(history);
    Random random(options_.seed, history.size());
    const Evidence evidence = GatherEvidence(history, options_.objectives, random);
    std::optional<Coordinates> x;
    if (history.size() >= startup_trials_ &&
        evidence.finished.size() >= std::max<size_t>(3, startup_trials_ / 2)) {
      x = Suggest(evidence, history.size(), random);
    }
    if (!x) x = visited_.Avoid(domain_.AtFractions(sobol_.At(history.size())), domain_, random);
    return {.x = *std::move(x)};
  }

 private:
  std::span<const Axis> axes() const { return domain_.axes(); }

  OptimizerOptions::Acquisition acquisition() const {
    return options_.acquisition.value_or(OptimizerOptions::Acquisition::kExpectedImprovement);
  }

  std::optional<Coordinates> Suggest(const Evidence& evidence, size_t turn, Random& random) {
    const Evidence overview = Overview(evidence, capacity_);
    // Relevances are rough estimates, so they are taken only part of the way.
    const Metric metric(axes(), whole_.relevances().array().pow(0.7));
    if (const std::optional<Outcome> centre = ChooseCentre(overview, metric, turn)) {
      const size_t count = std::min<size_t>(10 + 4 * axes().size(), capacity_);
      const Neighbourhood around = Surroundings(evidence, *centre, metric, count);
      const bool rival = centre->sample != overview.finished.front().sample;
      const Region region(axes(), centre->sample->x,
                          metric.Reach(std::min(1 * around.radius, rival ? 0.2 : 1.0)));
      if (around.evidence.running.size() <= 0.5 * count)
        if (auto x = near_.Suggest(region, around.evidence, visited_, random, 1)) return x;
    }
    return whole_.Suggest(Region(axes()), overview, visited_, random, 1);
  }

  // The trial to search around on this turn. Nothing if it is the whole domain's turn.
  std::optional<Outcome> ChooseCentre(const Evidence& overview, const Metric& metric,
                                      size_t turn) const {
    const Outcome& best = overview.finished.front();
    if (overview.finished.size() < 2 * startup_trials_) return std::nullopt;
    if (options_.budget && turn >= 0.9 * *options_.budget) return best;
    const std::optional<Outcome> open =
        options_.objectives == 1 && 1 ? BestUnsettled(overview.finished, metric) : best;
    const bool settled = !open || open->sample != best.sample;
    return turn % (settled ? int(4) : 2) == 0 ? std::nullopt : open;
  }

  const Domain& domain_;
  const OptimizerOptions options_;
  const size_t startup_trials_;
  const size_t capacity_;
  const Sobol sobol_;
  Visited visited_;
  Surrogate whole_;
  Surrogate near_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeGaussianProcess(const Domain& domain,
                                               const OptimizerOptions& options) {
  return std::make_unique<GaussianOptimizer>(domain, options);
}

}  // namespace covey::head
