#include "head/gaussian/selection.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace covey::head {
namespace {

// Trials closer than this are taken to lie in one valley. Two at random are about 0.4 apart.
constexpr double kValleyRadius = 0.12;

// A valley's bottom is known once this many trials agree on its loss, this closely.
constexpr int kWitnesses = 5;
constexpr double kAgreement = 0.01;

// A neighbour that is more radii away than this would swamp the trend of those close by.
constexpr double kFarthestNeighbour = 5;

// The first `head` of `items`, and then others at even steps, up to `count` in all.
template <typename T>
std::vector<T> Thin(const std::vector<T>& items, size_t head, size_t count) {
  if (items.size() <= count) return items;
  std::vector<T> kept(items.begin(), items.begin() + head);
  for (size_t i = 1; i <= count - head; ++i) {
    kept.push_back(items[head - 1 + i * (items.size() - head) / (count - head)]);
  }
  return kept;
}

// The last `count` of the `samples` that are within `distance` of `centre`.
std::vector<const Sample*> LatestWithin(std::span<const Sample* const> samples,
                                        const Coordinates& centre, const Metric& metric,
                                        double distance, size_t count) {
  std::vector<const Sample*> near;
  for (size_t i = samples.size(); i > 0 && near.size() < count; --i) {
    if (metric.Distance(samples[i - 1]->x, centre) <= distance) near.push_back(samples[i - 1]);
  }
  return near;
}

// Whether enough trials around outcomes[0] agree with it: to a small share both of its own loss,
// and of its lead over a fair one. Either alone would be met too soon, the first when the loss has
// a large constant in it, and the second when it spans orders of magnitude.
bool Settled(std::span<const Outcome> outcomes, const Metric& metric) {
  const Sample& centre = *outcomes.front().sample;
  const double loss = centre.losses.front();
  const double fair_loss = outcomes[outcomes.size() / 3].sample->losses.front();
  const double margin = kAgreement * std::min(std::abs(loss), fair_loss - loss);
  return std::ranges::count_if(outcomes, [&](const Outcome& other) {
           return other.sample->losses.front() - loss <= margin &&
                  metric.Distance(other.sample->x, centre.x) < kValleyRadius;
         }) >= kWitnesses;
}

}  // namespace

Evidence Overview(const Evidence& evidence, size_t count) {
  const size_t running = std::min(evidence.running.size(), count * 2 / 3);
  return {.finished = Thin(evidence.finished, count / 3, count),
          .failed = Thin(evidence.failed, 1, count / 3),
          .running = {evidence.running.end() - running, evidence.running.end()}};
}

Neighbourhood Surroundings(const Evidence& evidence, const Outcome& centre, const Metric& metric,
                           size_t count) {
  const Coordinates& x = centre.sample->x;
  std::vector<std::pair<double, size_t>> nearest;
  for (size_t i = 0; i < evidence.finished.size(); ++i) {
    const Outcome& other = evidence.finished[i];
    if (other.sample != centre.sample && other.loss >= centre.loss) {
      nearest.emplace_back(metric.Distance(other.sample->x, x), i);
    }
  }
  Neighbourhood around{.evidence = {.finished = {centre}}};
  if (nearest.empty()) return around;

  std::ranges::sort(nearest);
  nearest.resize(std::min(nearest.size(), count - 1));
  around.radius = nearest[(nearest.size() - 1) / 2].first;
  while (nearest.back().first > kFarthestNeighbour * around.radius) nearest.pop_back();
  for (const auto& [distance, i] : nearest) {
    around.evidence.finished.push_back(evidence.finished[i]);
  }
  const double extent = std::max(nearest.back().first, 2 * around.radius);
  around.evidence.failed = LatestWithin(evidence.failed, x, metric, extent, count);
  around.evidence.running = LatestWithin(evidence.running, x, metric, extent, count);
  return around;
}

std::optional<Outcome> BestUnsettled(std::span<const Outcome> outcomes, const Metric& metric) {
  for (size_t i = 0; i < outcomes.size(); ++i) {
    const bool overshadowed = std::ranges::any_of(outcomes.first(i), [&](const Outcome& better) {
      return metric.Distance(better.sample->x, outcomes[i].sample->x) < kValleyRadius;
    });
    if (!overshadowed && !Settled(outcomes.subspan(i), metric)) return outcomes[i];
  }
  return std::nullopt;
}

}  // namespace covey::head
