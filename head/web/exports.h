// A whole experiment as one file. All of it blocks, for a time that grows with the trials.

#pragma once

#include <string>

#include "covey/v1/experiments.pb.h"
#include "head/store/experiment_reader.h"

namespace covey::head {

// What `covey results --format csv` prints.
absl::StatusOr<std::string> ExportCsv(ExperimentReader& reader, const v1::ExperimentStatus& status);

// The dashboard's page with a Report (dashboard/src/api_types.ts) in it. Its policy lets it run its
// own script, and load nothing.
absl::StatusOr<std::string> ExportReport(ExperimentReader& reader, const v1::GetResponse& details);

}  // namespace covey::head
