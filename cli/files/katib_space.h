// A Katib experiment's `parameters`.

#pragma once

#include "cli/files/draft.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// The draft must have its search. With `half_open`, as in v1alpha3, a grid leaves out each `max`.
void ReadKatibParameters(Draft& draft, const Node& parameters, bool half_open);

}  // namespace covey::cli
