#pragma once

#include <memory>

#include "common/status.h"
#include "head/providers/plan.h"
#include "head/providers/provider.h"

namespace covey::head {

// Each launch is a batch job of the same name, whose id is its handle. The shared folder has:
//
//   .keys/join-PIN   the join string, which a job reads when it starts
//   NAME.log         a job's output, until its launch is stopped
//   last-TYPE.log    that of the last one to be stopped that had any
absl::StatusOr<std::unique_ptr<Provider>> OpenSlurm(const AutoscalerPlan& plan);

}  // namespace covey::head
