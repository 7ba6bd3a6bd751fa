// Looks for the points of a region where an acquisition is highest.

#pragma once

#include <Eigen/Core>
#include <span>
#include <vector>

#include "head/gaussian/acquisition.h"
#include "head/gaussian/region.h"
#include "head/optimize/optimizer.h"
#include "head/optimize/sampling.h"

namespace covey::head {

struct Candidate {
  // Snapped.
  Coordinates x;
  double worth;
};

// Returns every point that it tried, the best first, since the very best may be taken already. It
// looks all over the region and closely around `leaders`, of which there is at least one, and
// evaluates `acquisition` about `effort` times.
std::vector<Candidate> FindCandidates(const Domain& domain, const Region& region,
                                      const Acquisition& acquisition,
                                      std::span<const Sample* const> leaders, int effort,
                                      Random& random);

}  // namespace covey::head
