#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "covey/v1/experiment.pb.h"

namespace covey::head {

// Chooses the points of one experiment: its explicit points first, then those of its search. It
// knows nothing of `trials`. It holds no more memory for a large grid than for a small one.
class Searcher {
 public:
  virtual ~Searcher() = default;

  // The next point, with its values in the order of the parameters, or nothing once all have been
  // given.
  virtual std::optional<v1::Point> Next() = 0;

  // Where the search stands. Stored with each point, so that choosing and recording are one step.
  virtual uint64_t position() const = 0;
};

// `experiment` must have come from CompleteExperiment. From a given position, the same experiment
// always gives the same points, on any machine. A search starts at position 0.
std::unique_ptr<Searcher> MakeSearcher(const v1::Experiment& experiment, uint64_t position);

}  // namespace covey::head
