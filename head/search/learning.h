#pragma once

#include <memory>

#include <absl/strings/string_view.h>

#include "covey/v1/experiment.pb.h"
#include "head/search/searcher.h"

namespace covey::head {

// Whether `search` is one that an Optimizer carries out: "tpe", "cmaes", "gp" or "auto".
bool NamesOptimizer(absl::string_view search);

// Such a search. It repeats no point, and so it ends when a finite space is used up. `experiment`
// must have come from CompleteExperiment.
std::unique_ptr<Searcher> MakeLearningSearcher(const v1::Experiment& experiment);

}  // namespace covey::head
