#include "head/optimize/ranking.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "head/optimize/sampling.h"

namespace covey::head {
namespace {

// The `count` members of `front` whose neighbours are farthest apart, summed over the objectives.
// The best in each objective come first, and outliers do not set the scale.
std::vector<size_t> Loneliest(std::span<const Sample> history, const std::vector<size_t>& front,
                              size_t count) {
  std::vector<std::pair<double, size_t>> crowding;
  crowding.reserve(front.size());
  for (const size_t place : front) crowding.emplace_back(0, place);
  std::vector<std::pair<double, size_t>> line(front.size());
  for (size_t objective = 0; objective < history[front[0]].losses.size(); ++objective) {
    // Halved, so that no difference overflows.
    for (size_t i = 0; i < line.size(); ++i) line[i] = {history[front[i]].losses[objective] / 2, i};
    std::ranges::sort(line);
    const size_t quarter = line.size() / 4;
    const double scale = line[line.size() - 1 - quarter].first - line[quarter].first;
    for (size_t i = 1; i + 1 < line.size() && scale > 0; ++i) {
      crowding[line[i].second].first -= (line[i + 1].first - line[i - 1].first) / scale;
    }
    crowding[line.front().second].first = -std::numeric_limits<double>::infinity();
  }
  std::vector<size_t> loneliest(std::min(count, front.size()));
  std::ranges::partial_sort(crowding, crowding.begin() + std::ssize(loneliest));
  for (size_t i = 0; i < loneliest.size(); ++i) loneliest[i] = crowding[i].second;
  return loneliest;
}

}  // namespace

void Ranking::Update(std::span<const Sample> history) {
  for (; count_ < history.size(); ++count_) running_.push_back(count_);
  const auto sorted = std::ssize(ranked_);
  std::erase_if(running_, [&](size_t place) {
    const std::vector<double>& losses = history[place].losses;
    if (!losses.empty() && !std::isnan(losses[0])) ranked_.push_back(place);
    return !losses.empty();
  });
  const auto is_better = [&](size_t a, size_t b) {
    return std::tie(history[a].losses, a) < std::tie(history[b].losses, b);
  };
  std::sort(ranked_.begin() + sorted, ranked_.end(), is_better);
  for (auto next = ranked_.begin() + sorted; next != ranked_.end(); ++next) {
    if (history[*next].losses.size() > 1) AddContender(history, *next);
    std::rotate(std::upper_bound(ranked_.begin(), next, *next, is_better), next, next + 1);
  }
}

std::vector<size_t> Ranking::Best(std::span<const Sample> history, size_t count) const {
  if (count == 0 || history[ranked_[0]].losses.size() == 1) {
    return {ranked_.begin(), ranked_.begin() + static_cast<ptrdiff_t>(count)};
  }
  // The first front can be most of the history, and to find it anew would take quadratic time.
  std::vector<size_t> first_front;
  for (const Contender& contender : contenders_) {
    if (contender.beaten_by == 0) first_front.push_back(contender.place);
  }
  if (first_front.size() >= count) return Loneliest(history, first_front, count);

  std::vector<std::span<const double>> losses;
  losses.reserve(contenders_.size());
  for (const Contender& each : contenders_) losses.emplace_back(history[each.place].losses);
  const std::vector<int> ranks = NonDominatedRanks(losses);

  std::vector<size_t> best;
  for (int rank = 0; best.size() < count; ++rank) {
    std::vector<size_t> front;
    for (size_t i = 0; i < ranks.size(); ++i) {
      if (ranks[i] == rank) front.push_back(contenders_[i].place);
    }
    for (const size_t place : Loneliest(history, front, count - best.size())) best.push_back(place);
  }
  return best;
}

void Ranking::AddContender(std::span<const Sample> history, size_t place) {
  const std::vector<double>& losses = history[place].losses;
  Contender added = {.place = place};
  for (const Contender& other : contenders_) {
    if (Dominates(history[other.place].losses, losses) && ++added.beaten_by >= most_best_) return;
  }
  for (Contender& other : contenders_) {
    if (Dominates(losses, history[other.place].losses)) ++other.beaten_by;
  }
  std::erase_if(contenders_, [&](const Contender& other) { return other.beaten_by >= most_best_; });
  contenders_.insert(std::ranges::lower_bound(contenders_, place, {}, &Contender::place), added);
}

}  // namespace covey::head
