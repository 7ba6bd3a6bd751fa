#pragma once

#include "common/resources.h"
#include "covey/internal/link.pb.h"
#include "worker/process/machine.h"

namespace covey::worker {

// What a worker offers: what `machine` has, with `given` replacing or adding to it. Sets the total
// and the GPUs' names. GPUs that are declared on a machine that has none are named 0, 1, ...
absl::StatusOr<internal::NodeInfo> MakeOffer(const Machine& machine, const ResourceMap& given);

}  // namespace covey::worker
