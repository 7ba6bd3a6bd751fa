#pragma once

#include <string>

#include "covey/internal/link.pb.h"
#include "head/cluster/placement.h"

namespace covey::head {

// A user of the cluster, such as an experiment. The cluster shares itself fairly between tenants,
// and knows nothing else of them. From these calls a tenant may add and end owners.
class Tenant {
 public:
  struct Work {
    // Holds the lease: a new owner below the tenant's own. It ends when the lease does.
    OwnerId owner{};
    internal::Launch launch;
  };

  virtual ~Tenant() = default;

  // What it would start next, or null. The pointer is good until the tenant changes.
  virtual const Resources* Wants() const = 0;

  // Gives it what it wants.
  virtual Work OnGranted(LeaseId lease, const Allocation& allocation, const std::string& node) = 0;

  // It cannot have that now. It is asked again whenever something changes, and at every tick.
  virtual void OnRefused(const Refusal& refusal) = 0;

  // Each report once, in order. After one with an exit, the lease is gone. The report is
  // acknowledged with the effects of this step, so the tenant must store it with them.
  virtual void OnReport(LeaseId lease, const internal::LeaseReport& report) = 0;

  // The lease is gone with no exit. Its processes may still run, but count for nothing.
  virtual void OnLost(LeaseId lease, const std::string& why) = 0;
};

}  // namespace covey::head
