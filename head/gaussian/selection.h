// Which trials a model is fitted to, and where a local search starts. The cost of a model grows
// with the cube of its trials, so it never gets more than a fixed number.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "head/gaussian/evidence.h"
#include "head/gaussian/region.h"
#include "head/optimize/optimizer.h"

namespace covey::head {

// At most `count` finished trials: the best, and others from all ranks. Fewer of the other kinds.
Evidence Overview(const Evidence& evidence, size_t count);

struct Neighbourhood {
  // Its best finished trial is the centre.
  Evidence evidence;

  // The distance within which half of its finished trials lie. It shrinks as trials gather, and
  // grows again when the centre moves away from them, so it serves as the radius of a trust region.
  double radius = 0;
};

// Up to `count` finished trials nearest to `centre` that are no better than it, and at most as many
// of each other kind from the same surroundings.
Neighbourhood Surroundings(const Evidence& evidence, const Outcome& centre, const Metric& metric,
                           size_t count);

// The best of `outcomes` that has no better one near it, and around which there is still something
// to gain. That is the first, until it has been pinned down, and then the bottom of another valley.
// `outcomes` are of one objective, the best first.
std::optional<Outcome> BestUnsettled(std::span<const Outcome> outcomes, const Metric& metric);

}  // namespace covey::head
