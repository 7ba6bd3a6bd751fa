// The searches whose points depend on nothing but their place in them, so that a position is all of
// their state. The explicit points take the first positions.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "covey/v1/experiment.pb.h"
#include "head/search/grid.h"
#include "head/search/searcher.h"

namespace covey::head {

// Each `experiment` here must have passed its check, and repeat no value and no point.

std::unique_ptr<Searcher> MakeGridSearcher(const v1::Experiment& experiment);

// For "random", "sobol" and "client", and for a function that has no parameters.
std::unique_ptr<Searcher> MakeDrawingSearcher(const v1::Experiment& experiment);

// Whether it has explicit points, and no space or client to give more.
bool HasOnlyPoints(const v1::Experiment& experiment);

// The grid of the parameters that are marked `grid`, unless their conditions are too tangled.
std::optional<Grid> MarkedGrid(const v1::Experiment& experiment);

// How many different points it has, the explicit ones too, other than those in `had`. Nothing if
// the space is not finite, and Grid::kCountless if there are too many to count.
std::optional<int64_t> CountPoints(const v1::Experiment& experiment,
                                   const std::vector<const v1::Point*>& had = {});

// How many of `had` take the place of none of the first points of a search that draws: its explicit
// points, and `passes` passes over its marked grid.
int64_t CountSurplus(const v1::Experiment& experiment, int64_t passes,
                     const std::vector<const v1::Point*>& had);

}  // namespace covey::head
