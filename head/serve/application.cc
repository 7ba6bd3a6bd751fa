#include "head/serve/application.h"

#include <algorithm>
#include <functional>
#include <set>

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

std::string ApplicationKey(const std::string& name) { return "application " + name; }

// The highest rank among the deployment's versions that are going, and may yet send requests.
int RankOfCallers(const Deployment& deployment) {
  int rank = deployment.dropped() ? deployment.serving()->plan().record().rank() : -1;
  for (const auto& set : deployment.outgoing()) {
    if (absl::c_any_of(set->replicas(), std::mem_fn(&Replica::draining))) {
      rank = std::max(rank, set->plan().record().rank());
    }
  }
  return rank;
}

}  // namespace

Application::Application(const Parts& parts, internal::ApplicationRecord record)
    : parts_(parts),
      owner_(parts.context.cluster().AddOwner(kRootOwner, {"application", record.name()})),
      record_(std::move(record)) {
  for (const internal::DeploymentRecord& deployment : record_.deployments()) Add(deployment);
  if (record_.has_rollout()) {
    rollout_.emplace(parts_.context, parts_.gateway, deployments_, record_.rollout());
  }
  record_.clear_deployments();
  record_.clear_rollout();
}

Deployment& Application::Add(const internal::DeploymentRecord& record) {
  return deployments_
      .try_emplace(record.name(), parts_.context, parts_.plans, name(), owner_, record)
      .first->second;
}

Deployment* Application::Find(const std::string& deployment) {
  const auto found = deployments_.find(deployment);
  return found == deployments_.end() ? nullptr : &found->second;
}

void Application::OnNodeLost(NodeId node) {
  for (auto& [key, deployment] : deployments_) deployment.OnNodeLost(node);
}

const internal::Entrance& Application::entrance() const {
  return rollout_ && !record_.has_entrance() ? rollout_->record().entrance() : record_.entrance();
}

bool Application::Claims(const std::string& route_prefix) const {
  return record_.entrance().route_prefix() == route_prefix ||
         (rollout_ && rollout_->record().entrance().route_prefix() == route_prefix);
}

// Requests.

void Application::Deploy(const internal::Origin& origin, const internal::ApplicationSpec& spec) {
  Supersede("a newer one");
  record_.clear_deleting();
  record_.set_deployed_at(parts_.context.date);
  for (auto& [key, deployment] : deployments_) {
    if (deployment.dropped()) deployment.Close();
  }
  std::set<std::string> named;
  for (const internal::DeploymentSpec& deployment : spec.deployments()) {
    internal::PlanRecord plan;
    *plan.mutable_origin() = origin;
    plan.set_application(name());
    *plan.mutable_spec() = deployment;
    plan.set_rank(static_cast<int32_t>(named.size()));
    named.insert(deployment.name());
    internal::DeploymentRecord blank;
    blank.set_name(deployment.name());
    Add(blank).Aim(std::move(plan));
  }
  for (auto& [key, deployment] : deployments_) {
    if (!named.contains(key)) deployment.EndRollout("belongs to a rollout that was superseded");
  }
  internal::RolloutRecord rollout;
  rollout.mutable_entrance()->set_route_prefix(spec.route_prefix());
  rollout.mutable_entrance()->set_ingress(spec.deployments().rbegin()->name());
  *rollout.mutable_job() = origin.job();
  rollout_.emplace(parts_.context, parts_.gateway, deployments_, std::move(rollout));
  rollout_->Begin();
}

void Application::Delete() {
  Supersede("its deletion");
  record_.set_deleting(true);
  record_.clear_entrance();
  const std::string why = "belongs to an application that was deleted";
  for (auto& [key, deployment] : deployments_) {
    deployment.EndRollout(why);
    deployment.Drop(why);
  }
}

void Application::Supersede(const std::string& by) {
  parts_.answers.Fail(
      internal::AnswerRecord::ROLLOUT, name(),
      absl::StrCat("the rollout of application ", JsonQuote(name()), " was superseded by ", by));
  rollout_.reset();
  wait_reason_.clear();
  record_.clear_failure();
  for (auto& [key, deployment] : deployments_) deployment.SetFailed(false);
}

// One step.

bool Application::Step() {
  for (auto& [key, deployment] : deployments_) {
    deployment.Observe();
    deployment.Scale();
  }
  AdvanceRollout();
  CloseDropped();
  const std::vector<LeaseId> leaving = LeavingOf(deployments_);
  for (auto& [key, deployment] : deployments_) deployment.Steer(leaving);
  // Routes come first, so that what a replica gives back has somewhere to go.
  Publish();
  for (auto& [key, deployment] : deployments_) deployment.Instruct();
  ForgetEmpty();

  const auto is_going = [](const auto& entry) {
    return entry.second.dropped() || !entry.second.outgoing().empty();
  };
  if (absl::c_none_of(deployments_, is_going)) {
    parts_.answers.Pass(internal::AnswerRecord::REMOVAL, name());
  }
  if (!deleting() || !deployments_.empty()) {
    Store();
    return true;
  }
  parts_.context.cluster().EndOwner(owner_, true);
  parts_.context.Erase(ApplicationKey(name()));
  parts_.context.Log(absl::StrCat("application ", name(), " was deleted"));
  return false;
}

void Application::AdvanceRollout() {
  while (rollout_) {
    const Rollout::Finding finding = rollout_->Advance();
    switch (finding.step) {
      case Rollout::Finding::kWait:
        wait_reason_ = finding.reason;
        return;
      case Rollout::Finding::kFail:
        return FailRollout(finding);
      case Rollout::Finding::kSwitch:
        *record_.mutable_entrance() = rollout_->record().entrance();
        for (auto& [key, deployment] : deployments_) deployment.Switch();
        CloseDropped();
        break;
      case Rollout::Finding::kFinish:
        wait_reason_ =
            "the deployments that it no longer has serve the old version's last requests";
        if (absl::c_any_of(deployments_,
                           [](const auto& entry) { return entry.second.dropped(); })) {
          return;
        }
        for (auto& [key, deployment] : deployments_) deployment.EndRollout("");
        parts_.answers.Pass(internal::AnswerRecord::ROLLOUT, name());
        parts_.context.Log(absl::StrCat("application ", name(), " is running"));
        rollout_.reset();
        return;
    }
  }
}

void Application::FailRollout(const Rollout::Finding& finding) {
  const char* fate = "";
  if (rollout_->record().switched()) {
    fate = ", though some of its new replicas serve";
  } else if (record_.has_entrance()) {
    fate = ", so its old version serves on";
  }
  record_.set_failure(absl::StrCat("the rollout of application ", JsonQuote(name()), " failed",
                                   fate, ": ", finding.reason));
  parts_.answers.Fail(internal::AnswerRecord::ROLLOUT, name(), record_.failure());
  rollout_.reset();
  for (auto& [key, deployment] : deployments_) {
    deployment.EndRollout("belongs to a rollout that failed");
  }
  if (!finding.culprit) return parts_.context.Log(record_.failure());
  finding.culprit->SetFailed(true);
  finding.culprit->Note("its rollout failed: " + finding.reason);
}

// A request that an old replica is finishing may still call the deployments below it.
void Application::CloseDropped() {
  for (bool more = true; more;) {
    more = false;
    int callers = -1;
    for (const auto& [key, one] : deployments_) callers = std::max(callers, RankOfCallers(one));
    for (auto& [key, deployment] : deployments_) {
      if (!deployment.dropped() || deployment.serving()->plan().record().rank() < callers) continue;
      deployment.Close();
      more = true;
    }
  }
}

void Application::ForgetEmpty() {
  for (auto entry = deployments_.begin(); entry != deployments_.end();) {
    if (!entry->second.empty() || entry->second.failed()) {
      ++entry;
      continue;
    }
    entry->second.Leave();
    entry = deployments_.erase(entry);
  }
}

void Application::Publish() {
  std::vector<Gateway::Route> routes;
  for (const auto& [key, deployment] : deployments_) {
    if (auto route = deployment.ToRoute()) routes.push_back(*std::move(route));
  }
  parts_.gateway.Set(name(), entrance(), std::move(routes));
}

void Application::Store() {
  internal::ServingRecord row;
  internal::ApplicationRecord& record = *row.mutable_application() = record_;
  if (rollout_) *record.mutable_rollout() = rollout_->record();
  for (const auto& [key, deployment] : deployments_) {
    *record.add_deployments() = deployment.ToRecord();
  }
  std::string bytes = row.SerializeAsString();
  if (bytes == stored_) return;
  stored_ = std::move(bytes);
  parts_.context.Store(ApplicationKey(name()), row);
}

// What others see.

v1::ApplicationStatus Application::Describe() const {
  v1::ApplicationStatus status;
  status.set_name(name());
  status.set_route_prefix(entrance().route_prefix());
  status.set_ingress(entrance().ingress());
  status.set_deployed_at(record_.deployed_at());
  std::string ailment;
  for (const auto& [key, deployment] : deployments_) {
    *status.add_deployments() = deployment.Describe();
    if (ailment.empty()) ailment = deployment.Ailment();
  }
  if (deleting()) {
    status.set_state(v1::ApplicationStatus::DELETING);
    status.set_reason("its replicas are finishing their requests");
  } else if (rollout_) {
    status.set_state(v1::ApplicationStatus::DEPLOYING);
    status.set_reason(wait_reason_);
  } else if (!record_.failure().empty()) {
    status.set_state(v1::ApplicationStatus::DEPLOY_FAILED);
    status.set_reason(ailment.empty() ? record_.failure()
                                      : absl::StrCat(record_.failure(), "\nBesides, ", ailment));
  } else {
    status.set_state(ailment.empty() ? v1::ApplicationStatus::RUNNING
                                     : v1::ApplicationStatus::UNHEALTHY);
    status.set_reason(ailment);
  }
  return status;
}

void Application::CheckInvariants() const {
  COVEY_CHECK(parts_.context.cluster().tree().IsAlive(owner_));
  COVEY_CHECK(!deleting() || (!rollout_ && !record_.has_entrance()));
  for (const auto& [key, deployment] : deployments_) {
    deployment.CheckInvariants();
    COVEY_CHECK(rollout_ || !deployment.target());
    COVEY_CHECK(!deployment.incoming() || !rollout_->record().switched());
    COVEY_CHECK(!deleting() || !deployment.serving() || deployment.dropped());
  }
}

}  // namespace covey::head
