// What every optimizer needs: random numbers, evenly spread points, and a view of the history.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "head/optimize/optimizer.h"

namespace covey::head {

// Output number `counter` of the SplitMix64 generator that starts at `seed`. Stored experiments
// resume by it, so it must never change.
constexpr uint64_t SplitMix(uint64_t seed, uint64_t counter) {
  uint64_t bits = seed + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Random numbers that, unlike those of <random>, are the same with every standard library. It costs
// nothing to make one, so each proposal can have a `stream` of its own.
class Random {
 public:
  explicit Random(uint64_t seed, uint64_t stream = 0) : seed_(SplitMix(seed, stream)) {}

  uint64_t Bits() { return SplitMix(seed_, counter_++); }

  // At least 0, and below 1.
  double Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }
  std::vector<double> Uniforms(size_t count);

  // Below `count`, which must be above 0.
  uint64_t Below(uint64_t count) {
    return static_cast<uint64_t>((static_cast<__uint128_t>(Bits()) * count) >> 64);
  }

  // With mean 0 and deviation 1.
  double Normal();

 private:
  uint64_t seed_;
  uint64_t counter_ = 0;
};

// A scrambled Sobol sequence: the first 2^k points put one into each of 2^k equal parts of every
// axis. The same on every machine. Making one takes some microseconds for each dimension.
class Sobol {
 public:
  Sobol(size_t dimensions, uint64_t seed);

  // Each coordinate is at least 0, and below 1.
  std::vector<double> At(uint64_t index) const;

 private:
  std::vector<uint64_t> shifts_;

  // For each bit of an index, what it flips in each dimension.
  std::vector<uint64_t> directions_;
};

// The points of a history. NaN equals NaN.
class Visited {
 public:
  // Takes in the samples that `history` has gained since the last call.
  void Update(std::span<const Sample> history);

  bool Contains(std::span<const double> x) const;

  // `x`, which is snapped, if it is not among them. Else a point that is not, and is as near as it
  // can find; or `x` after all, if the domain seems to be used up.
  Coordinates Avoid(Coordinates x, const Domain& domain, Random& random) const;

 private:
  std::unordered_set<uint64_t> hashes_;
  size_t count_ = 0;
};

// For each ordered axis with levels, about how far apart its values are near `x`, and 0 for others.
// Those of a log range are not evenly spaced.
std::vector<double> SpacingsNear(Coordinates x, const Domain& domain);

// Whether `a` is lower than `b` in some objective, and higher in none.
bool Dominates(std::span<const double> a, std::span<const double> b);

// For each of `losses`, which are equally long and have no NaN: 0 if no other dominates it, 1 if
// only those of rank 0 do, and so on.
std::vector<int> NonDominatedRanks(std::span<const std::span<const double>> losses);

}  // namespace covey::head
