// The experiments that several heads know of, as one list.

#pragma once

#include <vector>

#include "common/status.h"
#include "covey/v1/experiments.pb.h"

namespace covey::cli {

// Adds what each head on this host is running.
absl::Status AddRunning(std::vector<v1::ListResponse>& lists);

// Oldest first. Of two lists that have the same experiment, the later knows better.
std::vector<v1::ExperimentStatus> MergeLists(const std::vector<v1::ListResponse>& lists);

}  // namespace covey::cli
