#pragma once

#include "cli/commands/connection.h"
#include "cli/view/results.h"
#include "common/status.h"

namespace covey::cli {

// Fetches every trial of the experiment `status`, and prints them.
absl::Status PrintResults(const Connection& connection, const v1::ExperimentStatus& status,
                          ResultsFormat format);

}  // namespace covey::cli
