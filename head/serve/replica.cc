#include "head/serve/replica.h"

#include <absl/strings/str_cat.h>

#include "common/serve_options.h"
#include "common/text.h"

namespace covey::head {

Replica::Replica(ServeContext& context, internal::ReplicaRecord record)
    : context_(context),
      record_(std::move(record)),
      up_since_(context.now),
      stopping_since_(context.now) {}

void Replica::OnNews(const internal::ServingNews::Replica& news) {
  if (!std::exchange(heard_, true)) up_since_ = context_.now;
  record_.set_loaded(true);
  record_.set_pid(news.pid());
  record_.set_revision(news.revision());
  record_.set_revision_error(news.revision_error());
  record_.set_sickness(news.sickness());
  record_.set_sick_at_rest(news.sick_at_rest());
  record_.set_fault(news.fault());
  drained_ = news.drained();
  has_long_request_ = news.has_long_request();
}

void Replica::OnDeath(const Actor& actor) {
  if (death_) return;
  const internal::Failure& failure = actor.record().death().failure();
  death_ = {.message = failure.message(), .blameless = actor.lost_to_its_node()};
  death_->hopeless = failure.kind() == internal::Failure::ACTOR_UNSCHEDULABLE ||
                     failure.kind() == internal::Failure::GROUP_REMOVED ||
                     failure.kind() == internal::Failure::INVALID;
}

std::optional<Replica::Mishap> Replica::TakeMishap() {
  if (stopping()) return std::nullopt;
  if (!record_.fault().empty()) {
    Stop(record_.fault());
    return Mishap{absl::StrCat("replica ", name(), " ", record_.fault())};
  }
  if (const Node* node = context_.cluster().members().FindLive(host()); node && node->draining) {
    Stop(absl::StrCat("is on ", node->name(), ", which is shutting down"));
    return Mishap{absl::StrCat("replica ", name(), " ", record_.stopping()), true};
  }
  if (actor() && !actor()->dead()) {
    // A drain is for good, even if a power cut has taken the decision from the head.
    if (!drained_) return std::nullopt;
    Stop("takes no more requests");
    return Mishap{absl::StrCat("replica ", name(), " ", record_.stopping())};
  }
  Stop("has died");
  return death_.value_or(Mishap{absl::StrCat("replica ", name(), " is gone"), true});
}

bool Replica::Prove() {
  if (record_.proven()) return false;
  const Node* node = context_.cluster().members().FindLive(host());
  // Of a death on a node that is out of reach, nothing would be heard.
  if (!heard_ || !node || node->link == LinkId{}) up_since_ = context_.now;
  record_.set_proven(context_.now - up_since_ >= kProofTime);
  return record_.proven();
}

void Replica::Stop(const std::string& why) {
  if (stopping()) return;
  record_.set_stopping(why);
  stopping_since_ = context_.now;
  if (!loaded() && actor()) actor()->End(why, true);
}

void Replica::Instruct(const v1::DeploymentOptions& options, uint64_t revision) {
  Actor* process = actor();
  if (!process || process->gone()) return;
  if (stopping()) {
    const Duration grace = FromSeconds(options.graceful_shutdown_timeout_s());
    if (drained_) process->End(record_.stopping(), !record_.fault().empty());
    if (context_.now - stopping_since_ >= grace) {
      process->End(absl::StrCat(record_.stopping(), ", and was killed after its ",
                                FormatDuration(grace), " to finish"),
                   true);
    }
  }
  const bool is_behind = record_.revision() != revision && told_revision_ != revision;
  if (!heard_ || process->dead() || !(stopping() ? !told_to_drain_ : is_behind)) return;
  told_revision_ = revision;
  told_to_drain_ = stopping();
  internal::ServingOrder::Replica& order = *context_.Tell(host()).mutable_replica();
  order.set_lease(Raw(lease()));
  *order.mutable_options() = options;
  order.set_revision(revision);
  order.set_drain(stopping());
}

LeaseId Replica::lease() const { return LeaseId{actor() ? actor()->record().lease().lease() : 0}; }

NodeId Replica::host() const { return NodeId{actor() ? actor()->record().lease().node() : 0}; }

const std::string& Replica::Sickness(uint64_t revision) const {
  const bool misconfigured = record_.revision() == revision && !record_.revision_error().empty();
  return misconfigured ? record_.revision_error() : record_.sickness();
}

bool Replica::IsSickAtRest(uint64_t revision) const {
  return !Sickness(revision).empty() && (record_.sickness().empty() || record_.sick_at_rest());
}

v1::ReplicaStatus Replica::Describe(uint64_t revision) const {
  v1::ReplicaStatus status;
  status.set_name(name());
  status.set_actor(id().Hex());
  status.set_pid(record_.pid());
  if (actor()) status.set_node(actor()->record().node());
  if (stopping()) {
    status.set_state(v1::ReplicaStatus::STOPPING);
    status.set_reason(absl::StrCat("replica ", name(), " ", record_.stopping()));
  } else if (!Sickness(revision).empty()) {
    status.set_state(v1::ReplicaStatus::UNHEALTHY);
    status.set_reason(Sickness(revision));
  } else if (loaded()) {
    status.set_state(v1::ReplicaStatus::RUNNING);
  } else if (lease() != LeaseId{}) {
    status.set_state(v1::ReplicaStatus::STARTING);
  } else {
    status.set_state(v1::ReplicaStatus::PENDING);
    if (actor()) status.set_reason(actor()->WaitReason());
  }
  return status;
}

}  // namespace covey::head
