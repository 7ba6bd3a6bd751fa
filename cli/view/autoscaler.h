#pragma once

#include <string>

#include "covey/v1/cluster.pb.h"

namespace covey::cli {

// Its types of node, its launches, and what has gone wrong.
std::string FormatAutoscaler(const v1::AutoscalerStatus& status);

std::string AutoscalerJson(const v1::AutoscalerStatus& status);

// "3 min 20 s".
std::string FormatSeconds(double seconds);

}  // namespace covey::cli
