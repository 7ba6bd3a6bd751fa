#pragma once

#include <cstdint>
#include <memory>

#include "covey/v1/experiment.pb.h"
#include "head/search/searcher.h"

namespace covey::head {

// The search "brackets": see covey.v1.Brackets. It gives the experiment's explicit points itself,
// as its first. `experiment` must have come from CompleteExperiment.
std::unique_ptr<Searcher> MakeBrackets(const v1::Experiment& experiment);

// How many trials there are, if none fails, in one pass over all brackets and in the first bracket.
// The settings must be sound, and have their reduction factor.
int64_t BracketsTrials(const v1::Experiment& experiment);
int64_t FirstBracketTrials(const v1::Brackets& settings);

}  // namespace covey::head
