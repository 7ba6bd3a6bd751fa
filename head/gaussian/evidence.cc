#include "head/gaussian/evidence.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace covey::head {
namespace {

// A loss is wild if it is this many times as far out as all the tamer ones.
constexpr double kWildFactor = 1e4;

// The losses of one objective that are not wild, and one that is typical of them.
struct TameRange {
  double low;
  double middle;
  double high;
};

// Halved, so that the difference of two cannot overflow.
double HalfLoss(const Sample& sample, int objective) { return sample.losses[objective] / 2; }

TameRange FindTameRange(std::span<const Outcome> outcomes, int objective) {
  std::vector<double> losses;
  losses.reserve(outcomes.size());
  for (const Outcome& outcome : outcomes) losses.push_back(HalfLoss(*outcome.sample, objective));
  std::ranges::sort(losses);

  // Outwards from the lower quartile, since most trials may have diverged. Sizes count as well as
  // differences, or a close cluster of good losses would make all others look wild.
  size_t low = losses.size() / 4;
  size_t high = std::min(low + 2, losses.size() - 1);
  const auto tame = [&](double gap) {
    const double size = std::max(std::abs(losses[low]), std::abs(losses[high]));
    return size == 0 || gap / kWildFactor <= size;
  };
  while (high + 1 < losses.size() && tame(losses[high + 1] - losses[high])) ++high;
  while (low > 0 && tame(losses[low] - losses[low - 1])) --low;
  return {losses[low], losses[(low + high + 1) / 2], losses[high]};
}

// 0 for the best tame loss and 1 for a typical one. A wildly good one stays the best, by a modest
// margin, and a wildly bad one is infinite.
double Rescale(double loss, const TameRange& range) {
  if (loss > range.high) return std::numeric_limits<double>::infinity();
  if (loss < range.low) return -1;
  const double unit = (range.middle > range.low ? range.middle : range.high) - range.low;
  return unit > 0 ? (loss - range.low) / unit : 0;
}

// The augmented Chebyshev scalarisation, which unlike a weighted sum reaches hollows of the front.
void Scalarise(std::span<Outcome> outcomes, int objectives, Random& random) {
  constexpr double kShareOfSum = 0.05;
  std::vector<double> worst(outcomes.size(), -std::numeric_limits<double>::infinity());
  for (int objective = 0; objective < objectives; ++objective) {
    const TameRange range = FindTameRange(outcomes, objective);
    const double weight = objectives == 1 ? 1 : 1e-6 - std::log1p(-random.Uniform());
    for (size_t i = 0; i < outcomes.size(); ++i) {
      const double loss = weight * Rescale(HalfLoss(*outcomes[i].sample, objective), range);
      worst[i] = std::max(worst[i], loss);
      outcomes[i].loss += kShareOfSum * loss;
    }
  }
  for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i].loss += worst[i];
}

}  // namespace

Evidence GatherEvidence(std::span<const Sample> history, int objectives, Random& random) {
  Evidence evidence;
  for (const Sample& sample : history) {
    if (sample.losses.empty()) {
      evidence.running.push_back(&sample);
    } else if (std::ranges::all_of(sample.losses, [](double x) { return std::isfinite(x); })) {
      evidence.finished.push_back({&sample, 0});
    } else {
      evidence.failed.push_back(&sample);
    }
  }
  if (evidence.finished.empty()) return evidence;

  Scalarise(evidence.finished, objectives, random);
  std::ranges::stable_sort(evidence.finished, {}, &Outcome::loss);
  while (!evidence.finished.empty() && std::isinf(evidence.finished.back().loss)) {
    evidence.failed.push_back(evidence.finished.back().sample);
    evidence.finished.pop_back();
  }
  return evidence;
}

}  // namespace covey::head
