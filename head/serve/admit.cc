#include "head/serve/admit.h"

#include <set>

#include <absl/strings/str_cat.h>

#include "common/serve_options.h"
#include "common/text.h"
#include "head/runtime/claim.h"

namespace covey::head {
namespace {

constexpr int kMostDeployments = 1000;

absl::Status AdmitDeployment(internal::DeploymentSpec& spec) {
  COVEY_ASSIGN_OR_RETURN(*spec.mutable_options(), Completed(spec.options()));
  internal::ActorSpec& actor = *spec.mutable_actor();
  COVEY_RETURN_IF_ERROR(CheckAmounts(actor.shape().amounts()).status());
  actor.clear_name();
  actor.clear_name_space();
  actor.clear_handle();
  actor.set_detached(true);
  actor.set_max_restarts(0);
  actor.set_max_concurrency(std::max(1U, actor.max_concurrency()));
  // So that the loss of one node takes as few as may be.
  if (actor.shape().where_case() == internal::Shape::WHERE_NOT_SET) {
    actor.mutable_shape()->set_spread(true);
  }
  if (actor.constructor().name().empty()) actor.mutable_constructor()->set_name(spec.name());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<internal::ApplicationSpec> Admit(internal::ApplicationSpec spec) {
  COVEY_RETURN_IF_ERROR(CheckApplicationName(spec.name()));
  if (!spec.route_prefix().empty()) COVEY_RETURN_IF_ERROR(CheckRoutePrefix(spec.route_prefix()));
  if (spec.deployments().empty() || spec.deployments_size() > kMostDeployments) {
    return absl::InvalidArgumentError(absl::StrCat("an application has 1 to ", kMostDeployments,
                                                   " deployments, not ", spec.deployments_size()));
  }
  std::set<std::string> names;
  for (internal::DeploymentSpec& deployment : *spec.mutable_deployments()) {
    COVEY_RETURN_IF_ERROR(CheckDeploymentName(deployment.name()));
    if (!names.insert(deployment.name()).second) {
      return absl::InvalidArgumentError(absl::StrCat(
          "two deployments are named ", JsonQuote(deployment.name()), "; give one another name"));
    }
    COVEY_RETURN_IF_ERROR(
        WithContext(AdmitDeployment(deployment), "deployment " + deployment.name()));
  }
  return spec;
}

}  // namespace covey::head
