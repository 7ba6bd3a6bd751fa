#include "head/tune/why.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/cluster/explain.h"

namespace covey::head {

std::string WhyExperiment(const v1::ExperimentStatus& status) {
  const int64_t running = status.counts().running();
  const std::string busy =
      absl::StrCat(Plural(running, "trial"), running == 1 ? " is" : " are", " running");
  switch (status.state()) {
    case v1::ExperimentStatus::RUNNING:
      if (status.wait_reason().empty()) return absl::StrCat("nothing waits; ", busy);
      return running == 0 ? status.wait_reason() : absl::StrCat(status.wait_reason(), "; ", busy);
    case v1::ExperimentStatus::STOPPING:
      return absl::StrCat(status.id(), " is ending, since ", status.state_reason(), "; ", busy);
    case v1::ExperimentStatus::SUCCEEDED:
      return absl::StrCat(status.id(), " has succeeded: ", status.state_reason());
    case v1::ExperimentStatus::FAILED:
      return absl::StrCat(status.id(), " has failed: ", status.state_reason());
    default:
      return absl::StrCat(status.id(), " is not running: ", status.state_reason());
  }
}

std::string WhyTrial(const v1::ExperimentStatus& status, int64_t id, const v1::Trial* trial) {
  const std::string name = absl::StrCat("trial ", id, " ");
  switch (trial ? trial->state() : v1::Trial::PENDING) {
    case v1::Trial::RUNNING:
      return absl::StrCat(name, "does not wait: it is running on ", trial->node());
    case v1::Trial::SUCCEEDED:
      return name + "has succeeded";
    case v1::Trial::STOPPED:
      return name + (trial->reason().empty() ? "was stopped early" : trial->reason());
    case v1::Trial::PAUSED:
      return name + (trial->reason().empty() ? "is paused" : trial->reason());
    case v1::Trial::FAILED:
      return absl::StrCat(name, "has failed: it ", trial->error().message());
    default:
      if (status.wait_reason().starts_with(name)) return status.wait_reason();
      const bool queued = status.state() == v1::ExperimentStatus::RUNNING;
      return absl::StrCat(
          name, queued ? "waits behind earlier trials: " : "has not run: ", WhyExperiment(status));
  }
}

std::string AdviseOnPlacement(const Refusal& refusal, const ResourceTable& table,
                              const v1::Experiment& experiment, bool is_private) {
  if (const char* advice = AdviseOnSupply(refusal.outlook)) return advice;
  if (refusal.kind == Refusal::Kind::kNoNodes) return "Start one with `covey worker`";
  if (refusal.kind == Refusal::Kind::kExpiring) {
    return "Lower `timeout`, or run it on a worker with a longer time limit";
  }
  const std::string& resource = refusal.resource;
  if (!resource.empty() && table.Total().Get(resource) == 0) {
    return "Ask for none, or run it on a worker that offers " + resource;
  }
  const bool has_key = !resource.empty() && !experiment.has_function();
  return absl::StrCat(
      has_key ? "Lower resources." + absl::AsciiStrToLower(resource) : "Ask for less", ", or ",
      is_private ? "run it on a larger cluster" : "add a larger worker");
}

}  // namespace covey::head
