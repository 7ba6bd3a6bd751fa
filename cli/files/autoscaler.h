#pragma once

#include <string>

#include <absl/strings/string_view.h>

#include "common/status.h"
#include "head/providers/plan.h"

namespace covey::cli {

inline constexpr size_t kLargestAutoscalerFile = 1 << 20;

// Reads and checks the file of `covey head --autoscaler`. `path` is for messages, which are as in
// cli/files/load.h. Does no I/O.
absl::StatusOr<head::AutoscalerPlan> LoadAutoscalerFile(const std::string& path,
                                                        absl::string_view bytes);

}  // namespace covey::cli
