#pragma once

#include <optional>
#include <vector>

#include "head/serve/replica_set.h"

namespace covey::head {

// Sees that no deployment lacks its least number of replicas while others have grown into the room.
// Its callers' requests would pile up, which is just what keeps them large.
class Rationing {
 public:
  // `context` must outlive this.
  explicit Rationing(ServeContext& context) : context_(context) {}

  // `sets` are those that take requests, of all applications, and `leaving` is as in HasProspects.
  // True if they have something new to act on.
  bool Review(const std::vector<ReplicaSet*>& sets, const std::vector<LeaseId>& leaving);

 private:
  // False if no replica that can be spared is in the way of `waiter`.
  bool MakeWay(const Actor& waiter, const std::vector<ReplicaSet*>& sets,
               const std::vector<LeaseId>& leaving) const;

  ServeContext& context_;

  // Since when one has been short, or a replica last made way.
  std::optional<Instant> short_since_;
};

}  // namespace covey::head
