// The tree-structured Parzen estimator: of some candidates drawn near the good samples, it takes
// the one where those are densest, compared with the rest.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "head/optimize/optimizer.h"
#include "head/optimize/parzen.h"
#include "head/optimize/ranking.h"
#include "head/optimize/sampling.h"

namespace covey::head {
namespace {

// These bound the time of a proposal, however long the history is.
constexpr size_t kMostGood = 25;
constexpr size_t kMostRecent = 128;
constexpr size_t kMostEarlier = 128;

// A running sample counts as a little bad, which keeps proposals apart. One that was cut short may
// not be as bad as it looks.
constexpr double kRunningWeight = 0.25;
constexpr double kCutShortWeight = 0.5;

// The widths of kernels on an unordered axis. A bad sample says little about other choices, so one
// that has rarely been tried looks promising.
constexpr double kGoodChoiceWidth = 0.3;
constexpr double kBadChoiceWidth = 0.03;

// Failures come in regions, which narrow kernels would never fill.
constexpr double kFailureWidth = 0.15;

// Once there are this many results, the good ones tend to lie in one valley. Some proposals then
// jump from there along one axis, to look for a deeper one.
constexpr size_t kJumpsAfter = 50;
constexpr double kJumpChance = 0.25;
constexpr double kJumpDeviation = 0.15;

using Kernels = std::vector<Parzen::Kernel>;

// The deviation of the kernels' centers along an axis, where that applies.
double SpreadOf(const Kernels& kernels, size_t axis) {
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (const Parzen::Kernel& kernel : kernels) {
    const double x = (*kernel.center)[axis];
    if (std::isnan(x)) continue;
    const double offset = x - mean;
    count += 1;
    mean += offset / count;
    squares += offset * (x - mean);
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

// All but the `best`, and so those that failed too. Of the earlier ones, a few stand for the rest.
Kernels BadKernels(std::span<const Sample> history, std::vector<size_t> best, Random& random) {
  std::ranges::sort(best);
  Kernels kernels;
  const auto add = [&](size_t place, double weight) {
    if (std::ranges::binary_search(best, place)) return;
    const Sample& sample = history[place];
    if (sample.losses.empty()) weight *= kRunningWeight;
    if (sample.cut_short) weight *= kCutShortWeight;
    const bool failed = !sample.losses.empty() && std::isnan(sample.losses[0]);
    kernels.push_back({&sample.x, weight, failed ? kFailureWidth : 0});
  };
  const size_t earlier = history.size() - std::min(history.size(), kMostRecent);
  const size_t stride = earlier / kMostEarlier + 1;
  for (size_t place = random.Below(stride); place < earlier; place += stride) add(place, stride);
  for (size_t place = earlier; place < history.size(); ++place) add(place, 1);
  return kernels;
}

class Tpe : public Optimizer {
 public:
  Tpe(const Domain& domain, const OptimizerOptions& options)
      : domain_(domain),
        axes_(domain.axes()),
        seed_(options.seed),
        objectives_(options.objectives),
        startup_trials_(options.startup_trials.value_or(
            std::clamp<int64_t>(options.budget.value_or(100) / 3, 3, 12))),
        candidates_(options.candidates.value_or(24)),
        multivariate_(options.multivariate.value_or(true)),
        good_fraction_(options.good_fraction.value_or(0.15)),
        prior_weight_(options.prior_weight.value_or(1)),
        sobol_(axes_.size(), options.seed) {}

  Proposal Propose(std::span<const Sample> history) override {
    visited_.Update(history);
    ranking_.Update(history);
    Random random(seed_, history.size());
    Coordinates x = CanModel(history) ? Exploit(history, random)
                                      : domain_.AtFractions(sobol_.At(history.size()));
    return {.x = visited_.Avoid(std::move(x), domain_, random)};
  }

 private:
  struct Model {
    Kernels good;
    Kernels bad;
    std::vector<double> good_widths;
    std::vector<double> bad_widths;
  };

  // It does not wait for the slower half of the first trials.
  bool CanModel(std::span<const Sample> history) const {
    const size_t finished = history.size() - ranking_.running();
    return ranking_.size() > 0 && std::min(history.size(), 2 * finished) >= startup_trials_;
  }

  Coordinates Exploit(std::span<const Sample> history, Random& random) const {
    const auto wanted = static_cast<size_t>(std::ceil(good_fraction_ * ranking_.size()));
    const std::vector<size_t> best = ranking_.Best(history, std::min(wanted, kMostGood));
    if (ranking_.size() > kJumpsAfter && random.Uniform() < kJumpChance) {
      return Jump(history[best[objectives_ == 1 ? 0 : random.Below(best.size())]].x, random);
    }

    Model model{.good = GoodKernels(history, best), .bad = BadKernels(history, best, random)};
    SetWidths(model);
    std::vector<size_t> all(axes_.size());
    std::iota(all.begin(), all.end(), 0);
    Coordinates x(axes_.size());
    if (multivariate_) {
      Choose(model, all, random, x);
    } else {
      for (const size_t& axis : all) Choose(model, {&axis, 1}, random, x);
      domain_.Snap(x);
    }
    return x;
  }

  Coordinates Jump(Coordinates x, Random& random) const {
    std::vector<size_t> applying;
    for (size_t i = 0; i < x.size(); ++i) {
      if (!std::isnan(x[i])) {
        applying.push_back(i);
      } else {
        x[i] = axes_[i].ordered ? random.Uniform() : random.Below(axes_[i].levels);
      }
    }
    const size_t i = applying[random.Below(applying.size())];
    const uint64_t levels = axes_[i].levels;
    x[i] = axes_[i].ordered ? std::clamp(x[i] + kJumpDeviation * random.Normal(), 0.0, 1.0)
                            : std::fmod(x[i] + 1 + random.Below(levels - 1), levels);
    domain_.Snap(x);
    return x;
  }

  // Their weights fall with their rank, unless there are several objectives, and are 1 on average.
  Kernels GoodKernels(std::span<const Sample> history, const std::vector<size_t>& best) const {
    const auto count = static_cast<double>(best.size());
    Kernels kernels;
    double total = 0;
    for (const size_t place : best) {
      const double rank = objectives_ == 1 ? kernels.size() + 1 : 1;
      kernels.push_back({&history[place].x, std::pow(std::log((count + 1) / rank), 2)});
      total += kernels.back().weight;
    }
    for (Parzen::Kernel& kernel : kernels) kernel.weight *= count / total;
    return kernels;
  }

  // Kernels narrow along the axes on which the good samples agree, but no faster than the history
  // grows, and never so far that the neighbouring levels are out of reach.
  void SetWidths(Model& model) const {
    const auto dimensions = static_cast<double>(axes_.size());
    const double least = std::min(0.2, 0.6 * std::sqrt(dimensions) / ranking_.size());
    const double part_of_spread = 0.9 * std::pow(dimensions, -0.25);
    const std::vector<double> spacings = SpacingsNear(*model.good[0].center, domain_);
    model.good_widths.assign(axes_.size(), kGoodChoiceWidth);
    model.bad_widths.assign(axes_.size(), kBadChoiceWidth);
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (!axes_[i].ordered) continue;
      const double width = std::hypot(part_of_spread * SpreadOf(model.good, i), least);
      model.good_widths[i] = model.bad_widths[i] = std::max(width, 0.4 * spacings[i]);
    }
  }

  // Sets the `covered` coordinates of `x` to those of one candidate.
  void Choose(const Model& model, std::span<const size_t> covered, Random& random,
              Coordinates& x) const {
    const Parzen good(axes_, covered, model.good, model.good_widths, prior_weight_);
    const Parzen bad(axes_, covered, model.bad, model.bad_widths, prior_weight_);
    double best = -std::numeric_limits<double>::infinity();
    Coordinates candidate = x;
    for (int i = 0; i < candidates_; ++i) {
      good.Draw(domain_, random, candidate);
      if (multivariate_) domain_.Snap(candidate);
      double score = good.LogDensity(candidate) - bad.LogDensity(candidate);
      if (!multivariate_) {
        // Along one axis the best candidate is nearly the same each time, and the search would
        // stall. Gumbel noise makes its chance proportional to its ratio instead.
        score -= std::log(-std::log(random.Uniform()));
      } else if (visited_.Contains(candidate)) {
        score = std::numeric_limits<double>::lowest();
      }
      if (score < best) continue;
      best = score;
      x = candidate;
    }
  }

  const Domain& domain_;
  const std::vector<Axis>& axes_;
  uint64_t seed_;
  int objectives_;
  size_t startup_trials_;
  int candidates_;
  bool multivariate_;
  double good_fraction_;
  double prior_weight_;
  Sobol sobol_;
  Visited visited_;
  Ranking ranking_{kMostGood};
};

}  // namespace

std::unique_ptr<Optimizer> MakeTpe(const Domain& domain, const OptimizerOptions& options) {
  return std::make_unique<Tpe>(domain, options);
}

}  // namespace covey::head
