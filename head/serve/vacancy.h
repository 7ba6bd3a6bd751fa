// Whether replicas have room, or could have.

#pragma once

#include <optional>
#include <vector>

#include "head/runtime/actor.h"

namespace covey::head {

// Whether an actor that waits for a lease can hope for one: once the tasks and trials have ended,
// and the leases that are being stopped, and those in `leaving`; or on a node that is coming.
bool HasProspects(const Cluster& cluster, const Actor& waiter, const std::vector<LeaseId>& leaving);

// The first of the fewest `candidates` that would have to leave too, earlier ones sooner than later
// ones. Nothing if that would not be enough.
std::optional<LeaseId> FirstInTheWay(const Cluster& cluster, const Actor& waiter,
                                     const std::vector<LeaseId>& leaving,
                                     const std::vector<LeaseId>& candidates);

// Nothing if the nodes could hold all of these at once, if they held nothing else, or those to come
// could. Otherwise the outlook for that.
std::optional<Outlook> FindShortfall(const Cluster& cluster, std::vector<Resources> replicas);

}  // namespace covey::head
