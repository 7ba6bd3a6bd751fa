#pragma once

#include "cli/client/client.h"
#include "cli/view/results.h"
#include "common/status.h"

namespace covey::cli {

// Fetches every trial of the experiment `status`, and prints them.
absl::Status PrintResults(Client& client, const v1::ExperimentStatus& status, ResultsFormat format);

}  // namespace covey::cli
