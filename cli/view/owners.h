// The ownership tree, as text.

#pragma once

#include <string>
#include <vector>

#include "covey/v1/cluster.pb.h"

namespace covey::cli {

using Owners = std::vector<const v1::Owner*>;

// What each holds and waits for, with all that it owns below it. Siblings that are many share a
// line, and so do their children, so the text stays short whatever their number.
std::string FormatOwners(const Owners& owners);

// One printable line for each different reason, after `indent`. Of many, only the first few.
std::string FormatReasons(const std::vector<std::string>& reasons, const std::string& indent = "");

}  // namespace covey::cli
