#include "head/optimize/sampling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include <boost/random/sobol.hpp>

namespace covey::head {
namespace {

constexpr int kIndexBits = 64;

uint64_t HashOf(std::span<const double> x) {
  uint64_t hash = 0;
  for (const double coordinate : x) {
    // Adding 0 turns -0 into 0.
    hash = SplitMix(hash, std::isnan(coordinate) ? 1 : std::bit_cast<uint64_t>(coordinate + 0.0));
  }
  return hash;
}

// `x` with each axis moved by about `reach`, as a part of its length.
Coordinates Nearby(Coordinates x, double reach, const Domain& domain, Random& random) {
  for (size_t i = 0; i < x.size(); ++i) {
    const Axis& axis = domain.axes()[i];
    if (axis.ordered) {
      x[i] = std::isnan(x[i]) ? random.Uniform()
                              : std::clamp(x[i] + reach * random.Normal(), 0.0, 1.0);
    } else if (std::isnan(x[i]) || random.Uniform() < reach) {
      x[i] = static_cast<double>(random.Below(axis.levels));
    }
  }
  domain.Snap(x);
  return x;
}

}  // namespace

std::vector<double> Random::Uniforms(size_t count) {
  std::vector<double> numbers(count);
  for (double& number : numbers) number = Uniform();
  return numbers;
}

double Random::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

Sobol::Sobol(size_t dimensions, uint64_t seed)
    : shifts_(dimensions), directions_(kIndexBits * dimensions) {
  // Dimensions past Boost's table use its numbers again, with a scramble of their own.
  const size_t known = std::clamp<size_t>(dimensions, 1, BOOST_RANDOM_SOBOL_MAX_DIMENSION);
  boost::random::sobol engine(known);
  std::vector<uint64_t> plain(kIndexBits * known);
  for (int bit = 0; bit < kIndexBits; ++bit) {
    // The engine counts in Gray code and leaves out the origin, so this point is one direction.
    engine.seed((uint64_t{2} << bit) - 2);
    for (size_t i = 0; i < known; ++i) plain[bit * known + i] = engine();
  }

  // Matoušek's scramble: each digit flips a random choice of the less significant ones.
  for (size_t i = 0; i < dimensions; ++i) {
    Random random(seed, i);
    shifts_[i] = random.Bits();
    std::array<uint64_t, kIndexBits> flips{};
    for (int digit = 0; digit < kIndexBits; ++digit) {
      const uint64_t own = uint64_t{1} << digit;
      flips[digit] = own | (random.Bits() & (own - 1));
    }
    for (int bit = 0; bit < kIndexBits; ++bit) {
      for (uint64_t rest = plain[bit * known + i % known]; rest != 0; rest &= rest - 1) {
        directions_[bit * dimensions + i] ^= flips[std::countr_zero(rest)];
      }
    }
  }
}

std::vector<double> Sobol::At(uint64_t index) const {
  const size_t dimensions = shifts_.size();
  std::vector<double> point(dimensions);
  for (size_t i = 0; i < dimensions; ++i) {
    uint64_t digits = shifts_[i];
    for (uint64_t rest = index; rest != 0; rest &= rest - 1) {
      digits ^= directions_[std::countr_zero(rest) * dimensions + i];
    }
    point[i] = static_cast<double>(digits >> 11) * 0x1p-53;
  }
  return point;
}

void Visited::Update(std::span<const Sample> history) {
  for (; count_ < history.size(); ++count_) hashes_.insert(HashOf(history[count_].x));
}

bool Visited::Contains(std::span<const double> x) const { return hashes_.contains(HashOf(x)); }

Coordinates Visited::Avoid(Coordinates x, const Domain& domain, Random& random) const {
  if (!Contains(x)) return x;
  constexpr int kNearTries = 96;
  for (int step = kNearTries - 1; step >= 0; --step) {
    Coordinates near = Nearby(x, std::exp2(-step / 12.0), domain, random);
    if (!Contains(near)) return near;
  }
  // Among equally likely points, this many draws miss the last free one with odds of 1 in e^20.
  for (size_t tries = 20 * (hashes_.size() + 1); tries > 0; --tries) {
    Coordinates far = domain.AtFractions(random.Uniforms(x.size()));
    if (!Contains(far)) return far;
  }
  return x;
}

std::vector<double> SpacingsNear(Coordinates x, const Domain& domain) {
  const std::vector<Axis>& axes = domain.axes();
  std::vector<double> spacings(x.size());
  std::vector<size_t> unknown;
  for (size_t i = 0; i < x.size(); ++i) {
    if (std::isnan(x[i])) x[i] = 0;
    if (!axes[i].ordered || axes[i].levels == 0) continue;
    spacings[i] = 1 / static_cast<double>(axes[i].levels);
    unknown.push_back(i);
  }
  Coordinates here = x;
  domain.Snap(here);
  // Probes go twice as far each time, towards the middle, until they reach another value.
  for (double reach = 0.25; !unknown.empty(); reach *= 2) {
    Coordinates probe = x;
    for (const size_t i : unknown) probe[i] += std::copysign(reach * spacings[i], 0.5 - x[i]);
    domain.Snap(probe);
    std::erase_if(unknown, [&](size_t i) {
      if (probe[i] == here[i]) return reach * spacings[i] > 1;
      if (const double distance = std::abs(probe[i] - here[i]); distance > 0)
        spacings[i] = distance;
      return true;
    });
  }
  return spacings;
}

bool Dominates(std::span<const double> a, std::span<const double> b) {
  bool lower = false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] > b[i]) return false;
    lower |= a[i] < b[i];
  }
  return lower;
}

std::vector<int> NonDominatedRanks(std::span<const std::span<const double>> losses) {
  // In this order nothing dominates what came before it, so each joins the first front that it can.
  std::vector<size_t> order(losses.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](size_t a, size_t b) {
    return std::ranges::lexicographical_compare(losses[a], losses[b]);
  });

  std::vector<int> ranks(losses.size());
  std::vector<std::vector<size_t>> fronts;
  for (const size_t next : order) {
    const auto beats_it = [&](const std::vector<size_t>& front) {
      const auto dominates = [&](size_t member) { return Dominates(losses[member], losses[next]); };
      // With two objectives, a front's latest member is its lowest in the second.
      return losses[next].size() <= 2 ? dominates(front.back())
                                      : std::any_of(front.rbegin(), front.rend(), dominates);
    };
    const size_t rank = std::ranges::partition_point(fronts, beats_it) - fronts.begin();
    if (rank == fronts.size()) fronts.emplace_back();
    fronts[rank].push_back(next);
    ranks[next] = static_cast<int>(rank);
  }
  return ranks;
}

}  // namespace covey::head
