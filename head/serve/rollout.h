#pragma once

#include <optional>
#include <string>
#include <vector>

#include "head/serve/deployment.h"
#include "head/serve/gateway.h"

namespace covey::head {

// Judges one application's way to a new version, and has old replicas make room for new ones where
// they must. The application acts on what it finds.
class Rollout {
 public:
  struct Finding {
    enum Step { kWait, kSwitch, kFinish, kFail };

    Step step = kWait;

    // What it waits for, or why it has failed, in a whole sentence.
    std::string reason;

    // The deployment for whose sake it has failed, if there is one.
    Deployment* culprit = nullptr;
  };

  // The first three must outlive this.
  Rollout(ServeContext& context, const Gateway& gateway, Deployments& deployments,
          internal::RolloutRecord record)
      : context_(context),
        gateway_(gateway),
        deployments_(deployments),
        record_(std::move(record)) {}

  // For one that is new, and not one that a head has restored.
  void Begin();

  // After kSwitch it takes the switch as made.
  Finding Advance();

  const internal::RolloutRecord& record() const { return record_; }

 private:
  // Whether the switch will retire any replicas, or a version that has none just now.
  bool Replaces() const;

  std::optional<Finding> FindFailure() const;

  // If the cluster is too small for the new version even without the old.
  std::optional<Finding> FindMisfit();

  // Both are empty if nothing is awaited.
  std::string AwaitReplicas(Deployment& deployment);
  std::string AwaitTheRest() const;

  // The replica that `set` needs to have placed next, if it cannot hope for that.
  const Actor* FindBlocked(const ReplicaSet& set) const;

  // Makes room for `waiter`, a replica of `deployment`, if old ones are in its way. True if it can
  // have that only by the switch.
  bool MakeRoom(Deployment& deployment, const Actor& waiter);

  // The leases of old replicas, those that will be missed least first. With `spare_only`, of sets
  // that have more than one, and more than the sets that follow them.
  std::vector<LeaseId> OldLeases(const Deployment& first, bool spare_only) const;
  void Evict(LeaseId lease);

  ServeContext& context_;
  const Gateway& gateway_;
  Deployments& deployments_;
  internal::RolloutRecord record_;
  std::optional<Instant> misfit_since_;
};

}  // namespace covey::head
