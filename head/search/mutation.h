// How population based training changes a point, as a scheduler or as a search.

#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "covey/v1/experiment.pb.h"
#include "head/optimize/sampling.h"
#include "head/search/space.h"

namespace covey::head {

// The usual factors.
inline constexpr std::array kSmallSteps = {1.2, 0.8};

// The parameters that decide whether others apply. These are never mutated.
absl::flat_hash_set<std::string> NamesInConditions(const v1::Experiment& experiment);

class Mutator {
 public:
  // Of `rules`, which has its defaults, only the mutations and their settings count.
  Mutator(const v1::Experiment& experiment, const v1::Scheduler::Population& rules);

  // Returns the names of those that the client is to draw. A value that `point` lacks is drawn,
  // unless it is a conditional parameter's.
  std::vector<std::string> Mutate(v1::Point& point, Random& random) const;

 private:
  struct Mutation {
    std::string name;

    // Absent if the client draws it.
    std::optional<Dimension> dimension;
    bool conditional = false;
  };

  // Nothing if `old` is not listed, or is no number.
  std::optional<v1::Value> Step(const Mutation& mutation, const v1::Value& old,
                                Random& random) const;

  std::vector<Mutation> mutations_;
  double resample_probability_;
  std::vector<double> factors_;
  bool clamps_;
};

}  // namespace covey::head
