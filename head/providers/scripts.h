// The shell scripts that run on a node. Every value in them is quoted; only the recipe's `setup`
// and `worker` are code.

#pragma once

#include <string>

#include "common/file.h"
#include "head/autoscale/provider.h"
#include "head/providers/plan.h"
#include "head/providers/provider.h"

namespace covey::head {

// A Slurm job, which becomes the worker. Slurm keeps scripts, so it holds no secret: it reads
// `join_file`. The launch's type must be in the plan.
std::string JobScript(const AutoscalerPlan& plan, const LaunchKey& launch,
                      const std::string& address, const fs::path& join_file);

// Starts the worker as a daemon, and ends once that has joined, or with its last words once it has
// given up. It holds the join string. The launch's type must be in the plan.
std::string StartScript(const AutoscalerPlan& plan, const LaunchKey& launch,
                        const Invitation& invitation);

// Ends the worker that StartScript started on that host, if it still runs.
std::string StopScript(const LaunchKey& launch);

}  // namespace covey::head
