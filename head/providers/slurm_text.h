// What is said to Slurm's commands, and what their answers mean. No I/O.

#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/status.h"
#include "head/autoscale/provider.h"
#include "head/providers/plan.h"

namespace covey::head {

// Refuses what is not one option, and an option that the provider must set itself.
absl::Status CheckSbatchOption(absl::string_view option);

// The whole command, for a script on its standard input. The job is named as the launch is.
std::vector<std::string> SbatchCommand(const Recipe& recipe, const std::string& name,
                                       const std::string& output_file);

// The job's id, from what that printed.
absl::StatusOr<std::string> ParseJobId(absl::string_view output);

// Lists this user's jobs, with those that have lately ended.
std::vector<std::string> SqueueCommand();

// All the jobs in what that printed, by name.
absl::StatusOr<Survey> ParseQueue(absl::string_view output);

}  // namespace covey::head
