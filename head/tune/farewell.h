#pragma once

#include "covey/internal/lease.pb.h"
#include "head/cluster/cluster.h"

namespace covey::head {

// A lease that runs nothing, and lasts until one node has ended the processes that it kept for an
// experiment's next trials. So their last instances have cleaned up before the experiment ends.
class Farewell final : public Tenant {
 public:
  // `cluster` must outlive this, and `parent` must be alive.
  Farewell(Cluster& cluster, OwnerId parent, NodeId node, internal::Launch launch)
      : cluster_(cluster),
        launch_(std::move(launch)),
        owner_(cluster.AddTenant(*this, parent, {}, {.scope = {.node = node}}, parent)) {}

  bool is_over() const { return phase_ == Phase::kOver; }

  // Call once, when it is over.
  void Leave() { cluster_.RemoveTenant(owner_); }

  // Tenant.
  size_t Wants() const override { return phase_ == Phase::kAsking ? 1 : 0; }
  std::string WaitReason() const override { return ""; }
  Work OnGranted(LeaseId /*lease*/, const Allocation& /*allocation*/,
                 const std::string& /*node*/) override {
    phase_ = Phase::kWaiting;
    return {owner_, launch_};
  }
  void OnRefused(const Refusal& /*refusal*/, Duration /*waited*/) override { GiveUp(); }
  void OnReport(LeaseId /*lease*/, const internal::LeaseReport& report) override {
    if (report.has_exit()) phase_ = Phase::kOver;
  }
  void OnLost(LeaseId /*lease*/, const std::string& /*why*/) override { phase_ = Phase::kOver; }
  void OnEnded(const Ending& /*ending*/) override { GiveUp(); }

 private:
  enum class Phase { kAsking, kWaiting, kOver };

  // The node ends them by itself after a while.
  void GiveUp() {
    if (phase_ == Phase::kAsking) phase_ = Phase::kOver;
  }

  Cluster& cluster_;
  const internal::Launch launch_;
  Phase phase_ = Phase::kAsking;
  const OwnerId owner_;
};

}  // namespace covey::head
