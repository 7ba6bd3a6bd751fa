#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "head/serve/autoscaler.h"
#include "head/serve/replica_set.h"
#include "head/serve/traffic.h"

namespace covey::head {

// One name that requests are sent to: the version that serves them, the one that a rollout brings,
// and those whose replicas are going.
class Deployment final : private ReplicaSet::Listener {
 public:
  // `context` and `plans` must outlive this. It hangs from the owner of its application.
  Deployment(ServeContext& context, Plans& plans, const std::string& application, OwnerId parent,
             internal::DeploymentRecord record);

  // Call last, once it is empty.
  void Leave() { context_.cluster().EndOwner(parent_.owner, true); }

  // Begins its part in a rollout, in place of any earlier one.
  void Aim(internal::PlanRecord record);

  // The new version takes the requests. If it has no part in the rollout, it is dropped.
  void Switch();

  // Ends its part in a rollout, and undoes all that Switch has not made final. `why` reads on from
  // the name of a new replica.
  void EndRollout(const std::string& why);

  // A deployment that is dropped serves on until Close. `why` reads on from a replica's name.
  void Drop(const std::string& why);
  void Close();

  // For its status.
  void Note(const std::string& why) override;
  void SetFailed(bool failed) { record_.set_failed(failed); }

  // As in ReplicaSet.
  Replica* Find(ObjectId id);
  void Observe();
  void Steer(const std::vector<LeaseId>& leaving);
  void Instruct();

  // Both say whether its goal has changed.
  bool OnLoad(NodeId node, const internal::ServingNews::Load& load);
  bool Scale();
  void OnNodeLost(NodeId node) { traffic_.Forget(node); }

  const std::string& name() const { return record_.name(); }
  Parent ParentOfReplicas() const override { return parent_; }
  bool dropped() const { return !record_.dropped().empty(); }
  bool failed() const { return record_.failed(); }
  bool empty() const { return !serving_ && !incoming_ && outgoing_.empty(); }
  const ReplicaSet* serving() const { return serving_.get(); }
  const ReplicaSet* incoming() const { return incoming_.get(); }
  const std::vector<std::unique_ptr<ReplicaSet>>& outgoing() const { return outgoing_; }

  // During a rollout: the set that it waits for, and the one that its switch will retire. Either
  // may be null.
  ReplicaSet* target() const;
  ReplicaSet* doomed() const { return serving_ && !serving_->awaited() ? serving_.get() : nullptr; }

  // The one whose options count for requests. Null if there is none.
  ReplicaSet* routed() const { return serving_ ? serving_.get() : incoming_.get(); }

  std::vector<ReplicaSet*> Sets() const;

  // Nothing if it takes no requests.
  std::optional<internal::ServingOrder::Route> ToRoute() const;
  internal::DeploymentRecord ToRecord() const;

  v1::DeploymentStatus Describe() const;

  // What is wrong with the version that serves. Empty if nothing is.
  std::string Ailment() const;

  void CheckInvariants() const;

 private:
  std::string NameReplica() override;

  std::unique_ptr<ReplicaSet> MakeSet(internal::ReplicaSetRecord record);
  void Keep(ReplicaSet& set, internal::PlanRecord record);
  void Retire(std::unique_ptr<ReplicaSet>& set, const std::string& why);
  v1::DeploymentStatus::State State() const;

  ServeContext& context_;
  Plans& plans_;
  const std::string key_;
  const Parent parent_;

  // But for its sets.
  internal::DeploymentRecord record_;
  std::unique_ptr<ReplicaSet> serving_;
  std::unique_ptr<ReplicaSet> incoming_;
  std::vector<std::unique_ptr<ReplicaSet>> outgoing_;

  Traffic traffic_;
  Autoscaler autoscaler_;
};

// Those of one application, by name.
using Deployments = std::map<std::string, Deployment>;

// The leases of their replicas that are draining.
std::vector<LeaseId> LeavingOf(const Deployments& deployments);

}  // namespace covey::head
