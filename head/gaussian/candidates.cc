#include "head/gaussian/candidates.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "head/gaussian/descent.h"

namespace covey::head {
namespace {

using Eigen::VectorXd;

class CandidateSearch {
 public:
  CandidateSearch(const Domain& domain, const Region& region, const Acquisition& acquisition,
                  Random& random)
      : domain_(domain), region_(region), acquisition_(acquisition), random_(random) {}

  // Each of these returns the best of `count` points.

  Candidate Scatter(int count) {
    return BestOf(count, [&] {
      VectorXd point(region_.low().size());
      for (Eigen::Index axis = 0; axis < point.size(); ++axis) point[axis] = Anywhere(axis);
      return point;
    });
  }

  // At all distances from a hundredth of the region up, in every direction.
  Candidate Surround(std::span<const Sample* const> leaders, int count) {
    return BestOf(count, [&] {
      VectorXd point = region_.Embed(leaders[random_.Below(leaders.size())]->x);
      const double distance = std::pow(0.02, random_.Uniform()) / 2;
      for (Eigen::Index axis = 0; axis < point.size(); ++axis) {
        if (domain_.axes()[axis].ordered) {
          point[axis] += distance * random_.Normal();
        } else if (random_.Uniform() < distance) {
          point[axis] = Anywhere(axis);
        }
      }
      return point;
    });
  }

  // Jumps along one axis at a time, and stays wherever that is better. This changes choices, and
  // crosses the ridges that stop a climb.
  Candidate Hop(Candidate from, int count) {
    for (int i = 0; i < count; ++i) {
      VectorXd point = region_.Embed(from.x);
      const auto axis = static_cast<Eigen::Index>(random_.Below(point.size()));
      point[axis] = Anywhere(axis);
      const Candidate& to = Try(point);
      if (to.worth > from.worth) from = to;
    }
    return from;
  }

  // Follows the gradient. Integers move freely at first. Once they are rounded, the continuous axes
  // make up for it.
  Candidate Climb(Candidate from, int count) {
    const bool has_integers = std::ranges::any_of(
        domain_.axes(), [](const Axis& axis) { return axis.ordered && axis.levels > 0; });
    Candidate to = Ascend(from.x, /*integers=*/true, count);
    if (has_integers) to = Ascend(to.x, /*integers=*/false, count / 2);
    return to.worth > from.worth ? std::move(to) : std::move(from);
  }

  const Candidate& Try(const VectorXd& point) {
    Coordinates x = region_.Locate(point);
    domain_.Snap(x);
    const double worth = acquisition_.Worth(region_.Embed(x));
    return tried_.emplace_back(std::move(x), worth);
  }

  std::vector<Candidate> TakeRanked() {
    std::ranges::stable_sort(tried_, std::greater(), &Candidate::worth);
    return std::move(tried_);
  }

 private:
  double Anywhere(Eigen::Index axis) {
    const double margin = domain_.axes()[axis].ordered ? 0 : 0.5;
    return std::lerp(region_.low()[axis] - margin, region_.high()[axis] + margin,
                     random_.Uniform());
  }

  Candidate BestOf(int count, const std::function<VectorXd()>& draw) {
    Candidate best = Try(draw());
    for (int i = 1; i < count; ++i) {
      const Candidate& next = Try(draw());
      if (next.worth > best.worth) best = next;
    }
    return best;
  }

  Candidate Ascend(const Coordinates& x, bool integers, int count) {
    VectorXd point = region_.Embed(x);
    Descent descent{.low = region_.low(),
                    .high = region_.high(),
                    .first_step = 0.05,
                    .evaluations = count,
                    .tolerance = 1e-3};
    for (Eigen::Index i = 0; i < point.size(); ++i) {
      const Axis& axis = domain_.axes()[i];
      const bool moves = axis.ordered && !std::isnan(x[i]) && (integers || axis.levels == 0);
      if (!moves) descent.low[i] = descent.high[i] = point[i];
    }
    const SmoothFunction cost = [this](const VectorXd& at, VectorXd& gradient) {
      const double worth = acquisition_.Worth(at, &gradient);
      gradient = -gradient;
      return -worth;
    };
    Descend(cost, descent, point);
    return Try(point);
  }

  const Domain& domain_;
  const Region& region_;
  const Acquisition& acquisition_;
  Random& random_;
  std::vector<Candidate> tried_;
};

}  // namespace

std::vector<Candidate> FindCandidates(const Domain& domain, const Region& region,
                                      const Acquisition& acquisition,
                                      std::span<const Sample* const> leaders, int effort,
                                      Random& random) {
  CandidateSearch search(domain, region, acquisition, random);
  const int draws = effort / 6;
  const int steps = std::max(effort / 20, 4);
  std::vector<Candidate> peaks = {
      search.Scatter(draws / 2),
      search.Scatter(draws / 2),
      search.Surround(leaders, draws / 2),
      search.Surround(leaders.first(1), draws / 4),
      search.Hop(search.Try(region.Embed(leaders.front()->x)), draws),
  };
  for (Candidate& peak : peaks) peak = search.Climb(std::move(peak), steps);
  search.Climb(search.Hop(std::ranges::max(peaks, {}, &Candidate::worth), draws), steps);
  return search.TakeRanked();
}

}  // namespace covey::head
