#pragma once

#include <algorithm>
#include <optional>

#include "common/clock.h"
#include "common/ids.h"
#include "covey/internal/work.pb.h"
#include "head/cluster/ownership_tree.h"

namespace covey::head {

// Where new work hangs in the ownership tree, and whose share of the cluster it uses.
struct Parent {
  OwnerId owner = kRootOwner;
  OwnerId account = kRootOwner;

  // As in Scope.
  OwnerId reserve{};
};

// How long a request of this job, or of none, waits on a standing cluster if it fits no node.
inline Duration PlacementTimeoutOf(const internal::Job& job) {
  constexpr Duration kLongest = std::chrono::years(100);
  if (!job.has_placement_timeout_ms()) return std::chrono::minutes(5);
  return std::chrono::milliseconds(
      std::clamp<int64_t>(job.placement_timeout_ms(), 0, ToMillis(kLongest)));
}

// Knows all that an Origin can name as its owner.
class Parents {
 public:
  // What the process of this lease starts hangs from `parent`.
  virtual void AddLife(LeaseId lease, Parent parent) = 0;
  virtual void RemoveLife(LeaseId lease) = 0;

  // Nothing if its owner has ended.
  virtual std::optional<Parent> ParentOf(const internal::Origin& origin) const = 0;

 protected:
  ~Parents() = default;
};

}  // namespace covey::head
