// Bayesian optimisation at two scales. A model of the whole domain finds the right valley, but it
// cannot resolve the bottom, where differences are small beside those elsewhere. So it takes turns
// with a model of the best trial's surroundings alone, which has its own warp and length scales.
// Once that bottom is known, the second model moves on to other valleys, in case one is deeper.

#include <algorithm>
#include <cmath>
#include <limits>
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

// The end of a known budget goes to the best trial's surroundings: it is too late to follow up
// anything that is found elsewhere.
constexpr double kClosingShare = 0.1;

// Where more than this share of the differences among neighbours is noise, a closer look shows
// nothing, and the turn goes to the model that averages over all trials.
constexpr double kMostLocalNoise = 0.3;

// A trust region's size, in radii of its neighbourhood.
constexpr double kTrustedRadii = 1.3;

// The limit of one around another valley than the best, or it would take in the best one's slopes.
constexpr double kMostRivalDistance = 0.2;

// Relevances are rough estimates, so distances follow them only part of the way.
constexpr double kRelevancePower = 0.7;

// The most finished trials that a model is fitted to. It keeps a number for each axis of each pair.
size_t ModelCapacity(size_t axes) {
  return static_cast<size_t>(std::clamp(1000 / std::sqrt(axes), 16.0, 150.0));
}

// How many evenly spread trials make a first model worth fitting.
size_t DesignSize(const OptimizerOptions& options, size_t axes) {
  const size_t wanted = std::min<size_t>(axes + 4, 50);
  return options.budget ? std::clamp<size_t>(*options.budget / 4, 4, wanted) : wanted;
}

OptimizerOptions::Acquisition AcquisitionOf(const OptimizerOptions& options) {
  return options.acquisition.value_or(OptimizerOptions::Acquisition::kExpectedImprovement);
}

class GaussianOptimizer final : public Optimizer {
 public:
  GaussianOptimizer(const Domain& domain, const OptimizerOptions& options)
      : domain_(domain),
        axes_(domain.axes()),
        options_(options),
        design_size_(DesignSize(options, axes_.size())),
        capacity_(ModelCapacity(axes_.size())),
        sobol_(axes_.size(), options.seed),
        global_(domain, AcquisitionOf(options), std::numeric_limits<double>::infinity()),
        local_(domain, AcquisitionOf(options), kMostLocalNoise) {}

  Proposal Propose(std::span<const Sample> history) override {
    const size_t turn = history.size();
    visited_.Update(history);
    Random random(options_.seed, turn);
    std::optional<Coordinates> x =
        Suggest(GatherEvidence(history, options_.objectives, random), turn, random);
    if (!x) x = visited_.Avoid(domain_.AtFractions(sobol_.At(turn)), domain_, random);
    return {.x = *std::move(x), .note = "gp"};
  }

 private:
  std::optional<Coordinates> Suggest(const Evidence& evidence, size_t turn, Random& random) {
    // Waiting for all of the first results would leave a parallel search blind for another round.
    const size_t startup = options_.startup_trials.value_or(design_size_);
    const size_t finished = evidence.finished.size();
    if (turn < startup || finished < std::max<size_t>(startup / 2, 2)) return std::nullopt;

    // Failures take a second model, so then both are smaller.
    const size_t capacity = evidence.failed.empty() ? capacity_ : capacity_ * 3 / 4;
    const Evidence overview = Overview(evidence, capacity);
    const Metric metric(axes_, global_.relevances().array().pow(kRelevancePower));
    if (finished >= 2 * design_size_) {
      if (const std::optional<Outcome> centre = ChooseCentre(overview, metric, turn)) {
        if (auto x = SuggestNear(*centre, evidence, metric, random)) return x;
      }
    }
    return global_.Suggest(Region(axes_), overview, visited_, random);
  }

  // The trial to search around. Nothing if it is the whole domain's turn.
  std::optional<Outcome> ChooseCentre(const Evidence& overview, const Metric& metric,
                                      size_t turn) const {
    const Outcome& best = overview.finished.front();
    if (options_.budget && turn >= (1 - kClosingShare) * *options_.budget) return best;

    // With several objectives, the best trial changes with each proposal's weights anyway.
    const std::optional<Outcome> centre =
        options_.objectives == 1 ? BestUnsettled(overview.finished, metric) : best;

    // The global model is little help in a valley that is not the best yet, so it gets fewer turns.
    const size_t period = centre && centre->sample == best.sample ? 2 : 4;
    return turn % period == 0 ? std::nullopt : centre;
  }

  std::optional<Coordinates> SuggestNear(const Outcome& centre, const Evidence& evidence,
                                         const Metric& metric, Random& random) {
    const size_t neighbours = std::min(10 + 4 * axes_.size(), capacity_);
    const Neighbourhood around = Surroundings(evidence, centre, metric, neighbours);
    // The region will have moved or shrunk by the time that these have reported.
    if (around.evidence.running.size() > neighbours / 2) return std::nullopt;

    double distance = kTrustedRadii * around.radius;
    if (centre.sample != evidence.finished.front().sample) {
      distance = std::min(distance, kMostRivalDistance);
    }
    const Region region(domain_, centre.sample->x, metric.Reach(distance));
    return local_.Suggest(region, around.evidence, visited_, random);
  }

  const Domain& domain_;
  const std::span<const Axis> axes_;
  const OptimizerOptions options_;
  const size_t design_size_;
  const size_t capacity_;
  const Sobol sobol_;
  Visited visited_;
  Surrogate global_;
  Surrogate local_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeGaussianProcess(const Domain& domain,
                                               const OptimizerOptions& options) {
  return std::make_unique<GaussianOptimizer>(domain, options);
}

}  // namespace covey::head
