// The search space as Covey files and -p flags write it.

#pragma once

#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "cli/files/draft.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// What `text` means without quotes: an integer, a real, a boolean or else text.
v1::Value PlainValue(absl::string_view text);

// `node` is a member whose key is the name, and `field` is where `parameter` lies.
void ReadParameter(Draft& draft, const Node& node, const std::string& field,
                   v1::Parameter& parameter);

// The `parameters` and `points` of a Covey file.
void ReadParameters(Draft& draft, const Node& parameters);
void ReadPoints(Draft& draft, const Node& points);

// Each of `flags`, such as "depth=1..8", replaces the values of that parameter, or adds it.
void ReadParameterFlags(Draft& draft, const std::vector<std::string>& flags);

}  // namespace covey::cli
