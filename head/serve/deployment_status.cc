#include <absl/strings/str_cat.h>

#include "head/serve/deployment.h"

namespace covey::head {

std::string Deployment::Ailment() const {
  if (!serving_ || dropped()) return "";
  if (!serving_->plan().loss().empty()) return serving_->plan().loss();
  if (!serving_->failure().empty()) {
    return absl::StrCat("a replica of ", name(), " failed to start: ", serving_->failure());
  }
  for (const Replica* replica : serving_->Select(&Replica::loaded)) {
    const std::string& sickness = replica->Sickness(serving_->revision());
    if (!sickness.empty()) {
      return absl::StrCat("replica ", replica->name(), " is unhealthy: ", sickness);
    }
  }
  const int loaded = serving_->CountLoaded();
  if (loaded >= serving_->goal() || record_.last_step() != 0) return "";
  const Actor* waiter = serving_->FindWaiter();
  const std::string reason = waiter ? waiter->WaitReason() : "";
  return absl::StrCat(name(), " has ", loaded, " of its ", serving_->goal(),
                      " replicas: ", reason.empty() ? record_.last_change() : reason);
}

v1::DeploymentStatus::State Deployment::State() const {
  using Status = v1::DeploymentStatus;
  if (failed()) return Status::DEPLOY_FAILED;
  if (target()) return Status::UPDATING;
  if (!serving_ || dropped()) return Status::DOWNSCALING;
  if (!Ailment().empty()) return Status::UNHEALTHY;
  if (record_.last_step() == 0) return Status::HEALTHY;
  return record_.last_step() > 0 ? Status::UPSCALING : Status::DOWNSCALING;
}

v1::DeploymentStatus Deployment::Describe() const {
  v1::DeploymentStatus status;
  status.set_name(name());
  status.set_state(State());
  status.set_last_change(record_.last_change());
  status.set_changed_at(record_.changed_at());
  if (const ReplicaSet* newest = incoming_ ? incoming_.get() : serving_.get()) {
    *status.mutable_options() = newest->options();
    status.set_target_replicas(newest->goal());
  }
  for (const ReplicaSet* set : Sets()) {
    for (const Replica& replica : set->replicas()) {
      v1::ReplicaStatus& described = *status.add_replicas() = replica.Describe(set->revision());
      described.set_version(set->options().version());
      if (set != routed() && described.state() == v1::ReplicaStatus::RUNNING) {
        described.set_state(v1::ReplicaStatus::STARTING);
        described.set_reason("it has loaded, and waits for the rest of its rollout");
      }
    }
  }
  traffic_.Describe(context_.now, status);
  return status;
}

}  // namespace covey::head
