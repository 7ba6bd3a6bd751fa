// Black-box minimisation, on plain numbers. head/search/ translates an experiment's parameters to
// and from these.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace covey::head {

// A coordinate for each axis. An ordered one is from 0 to 1, already in logarithms where its
// parameter is; an unordered one is the index of a choice. NaN where an axis does not apply, since
// it depends on a choice that went another way.
using Coordinates = std::vector<double>;

struct Axis {
  bool ordered = true;

  // How many values it has, at least 2. 0 if it is continuous.
  uint64_t levels = 0;

  // Its coordinate may be NaN.
  bool conditional = false;
};

// Where an optimizer may look.
class Domain {
 public:
  virtual ~Domain() = default;

  // At least one.
  virtual const std::vector<Axis>& axes() const = 0;

  // Moves `x`, which has no NaN, to the nearest point that exists, and then sets to NaN the
  // coordinates that do not apply there. It takes some tens of nanoseconds for each axis.
  virtual void Snap(std::span<double> x) const = 0;

  // The point that has each axis `fractions` of the way through its values, snapped. Evenly spread
  // fractions from 0 to 1 give points that are spread as the user expects good ones to be.
  virtual Coordinates AtFractions(std::span<const double> fractions) const = 0;
};

// One trial.
struct Sample {
  Coordinates x;

  // One for each objective, and lower is better. Empty while it runs. All are NaN if it failed, or
  // ended with no value that can be ranked. A finite one may be wildly far from the rest.
  std::vector<double> losses;

  // It was stopped early, so its losses are worse than they would have become.
  bool cut_short = false;

  // As in Proposal. Empty for a point that the user gave.
  std::string note;
};

struct Proposal {
  // Snapped.
  Coordinates x;

  // Stored with the trial, for an optimizer that must know its own samples again: a few bytes.
  std::string note;
};

struct OptimizerOptions {
  uint64_t seed = 0;
  int objectives = 1;

  // How many samples there will be in all, and how many run at once, where that is known.
  std::optional<int64_t> budget;
  std::optional<int> parallel;

  // As in covey.v1.SearchOptions. An optimizer chooses what is left out.
  enum class Acquisition { kExpectedImprovement, kProbabilityOfImprovement, kLowerBound };
  enum class Restarts { kNone, kGrowing, kAlternating };
  std::optional<int> startup_trials;
  std::optional<int> candidates;
  std::optional<bool> multivariate;
  std::optional<double> good_fraction;
  std::optional<double> prior_weight;
  std::optional<double> sigma;
  std::optional<Restarts> restarts;
  std::optional<Acquisition> acquisition;
};

// Used by one thread at a time.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // The next point. `history` has every trial in the order in which they were chosen. From one call
  // to the next it only grows and gains losses, and it may lack the last proposal.
  //
  // It is all the state there is: a new optimizer must go on from it as well as the old one would
  // have, and the same calls always give the same proposals. While the domain has other points, a
  // proposal is none of those in the history.
  virtual Proposal Propose(std::span<const Sample> history) = 0;
};

// `domain` must outlive each. See also head/gaussian/optimizers.h.
std::unique_ptr<Optimizer> MakeTpe(const Domain& domain, const OptimizerOptions& options);
std::unique_ptr<Optimizer> MakeCmaEs(const Domain& domain, const OptimizerOptions& options);

}  // namespace covey::head
