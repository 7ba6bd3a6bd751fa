// The Slurm job that this process runs in, if any.

#pragma once

#include <optional>

#include "common/clock.h"
#include "common/status.h"
#include "worker/process/machine.h"

namespace covey::worker {

// The part of `machine` that the job grants this process. Many clusters do not enforce that.
Machine WithinAllocation(Machine machine);

// How long the job has left. Nothing if there is no job, or it has no limit. It blocks.
absl::StatusOr<std::optional<Duration>> AllocationTimeLeft();

}  // namespace covey::worker
