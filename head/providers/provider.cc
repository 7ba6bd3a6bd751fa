#include "head/providers/provider.h"

#include "head/providers/commands.h"
#include "head/providers/slurm.h"

namespace covey::head {

absl::StatusOr<std::unique_ptr<Provider>> Provider::Open(const AutoscalerPlan& plan) {
  if (plan.settings.provider == kSlurmProvider) return OpenSlurm(plan);
  return OpenCommands(plan);
}

}  // namespace covey::head
