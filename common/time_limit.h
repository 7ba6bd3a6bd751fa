// Nodes that have only so long, such as those in Slurm jobs.

#pragma once

#include <optional>

#include <absl/strings/string_view.h>

#include "common/clock.h"

namespace covey {

// How long before the end of its `time_limit` a worker drains, unless it is told.
Duration DefaultDrainTime(Duration time_limit);

// A time as Slurm prints it: "[[DAYS-]HOURS:]MINUTES:SECONDS".
std::optional<Duration> ParseSlurmTime(absl::string_view text);

}  // namespace covey
