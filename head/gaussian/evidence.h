// What a history says, in the form that a model can use: one finite loss for each trial that has
// one. It points into the history, which must outlive it.

#pragma once

#include <span>
#include <vector>

#include "head/optimize/optimizer.h"
#include "head/optimize/sampling.h"

namespace covey::head {

struct Outcome {
  const Sample* sample;
  double loss;
};

struct Evidence {
  // The best first. Losses have lost their unit, but not their proportions.
  std::vector<Outcome> finished;

  // With those whose loss is so far above the rest that it says only "not here".
  std::vector<const Sample*> failed;

  // The oldest first.
  std::vector<const Sample*> running;
};

// Several objectives become one by weights drawn from `random`, so that each proposal aims at
// another part of the Pareto front.
Evidence GatherEvidence(std::span<const Sample> history, int objectives, Random& random);

}  // namespace covey::head
