// What a Covey file or the flags say to maximize and minimize.

#pragma once

#include <span>

#include "cli/files/draft.h"
#include "cli/files/form.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// The key `objective`: a map, or a list of maps. The first metric that is written ranks the trials.
void ReadObjectives(Draft& draft, const Node& node);

// Those of `options` whose key is maximize or minimize replace all objectives, and goal their goal.
void ReadObjectiveFlags(Draft& draft, std::span<const Node> options);

// The one metric that `fields` has to maximize or minimize, if any, for the experiment's `field`.
std::optional<v1::Objective> ReadDirection(Draft& draft, const Fields& fields,
                                           const std::string& field);

}  // namespace covey::cli
