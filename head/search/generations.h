#pragma once

#include <memory>

#include "covey/v1/experiment.pb.h"
#include "head/search/searcher.h"

namespace covey::head {

// The search "generations": see covey.v1.Generations. It gives the experiment's explicit points
// itself, as its first. `experiment` must have come from CompleteExperiment.
std::unique_ptr<Searcher> MakeGenerations(const v1::Experiment& experiment);

}  // namespace covey::head
