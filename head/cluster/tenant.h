#pragma once

#include <optional>
#include <string>

#include "covey/internal/link.pb.h"
#include "head/cluster/placement.h"

namespace covey::head {

// The end of one owner, as all below it hear of it.
struct Ending {
  OwnerId owner{};

  // "actor Parent" and "was killed".
  std::string label;
  std::string how;
};

// A user of the cluster, such as an experiment, an actor or a queue of tasks. The cluster shares
// itself fairly between tenants, and knows nothing else of them. From these calls a tenant may add
// and end owners.
class Tenant {
 public:
  struct Work {
    // Holds the lease: the tenant's own owner, or a new one, which ends when the lease does.
    OwnerId owner{};

    // Absent for a bundle.
    std::optional<internal::Launch> launch;
  };

  virtual ~Tenant() = default;

  // How many more times it would have its request granted. If that changes outside of the calls
  // below, the tenant must tell Cluster::Reconsider.
  virtual size_t Wants() const = 0;

  // While it wants something: how many grants it could use at once, if the cluster had the room.
  virtual size_t Backlog() const { return Wants(); }

  // Why it does not get that, in a whole sentence. Empty if nothing waits.
  virtual std::string WaitReason() const = 0;

  // Gives it one lease. For a request with bundles, once for each, in order.
  virtual Work OnGranted(LeaseId lease, const Allocation& allocation, const std::string& node) = 0;

  // It is next among equal requests, and cannot have that now. It is asked again whenever something
  // changes, and at every tick. `waited` starts again when needs_another_node changes, and leaves
  // out the time for which the outlook was worth waiting.
  virtual void OnRefused(const Refusal& refusal, Duration waited) = 0;

  // Each report once, in order. After one with an exit, the lease is gone. The report is
  // acknowledged with the effects of this step, so the tenant must store it with them.
  virtual void OnReport(LeaseId lease, const internal::LeaseReport& report) = 0;

  // The lease is gone with no exit. Its processes may still run, but count for nothing. A bundle
  // always ends in this way.
  virtual void OnLost(LeaseId lease, const std::string& why) = 0;

  // It is to end this lease of Tenure::kUntilReclaimed soon.
  virtual void OnReclaimed(LeaseId /*lease*/) {}

  // Its owner has ended, so its leases are being stopped and it gets no more.
  virtual void OnEnded(const Ending& /*ending*/) {}
};

}  // namespace covey::head
