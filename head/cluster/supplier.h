#pragma once

#include <string>

#include "head/cluster/request.h"

namespace covey::head {

// What a request that waits can hope for from nodes that have yet to join.
enum class Outlook {
  // Nobody asks for nodes, or none would be asked for.
  kUnknown,
  // No node that could be asked for would do.
  kHopeless,
  // Some would, but to launch them fails.
  kStalled,
  // One can be asked for once another has left.
  kAtLimit,
  // One is on its way, or is about to be asked for.
  kComing,
};

// Whether a node that fits is only a matter of time, so that no placement timeout runs.
inline bool IsWorthWaiting(Outlook outlook) { return outlook >= Outlook::kAtLimit; }

// Brings nodes to the cluster. It is called in the middle of the cluster's work, and so must leave
// all changes for later.
class Supplier {
 public:
  virtual Outlook OutlookFor(const Request& request) const = 0;

  // That outlook as a whole clause. Not for kUnknown.
  virtual std::string ExplainOutlook(const Request& request) const = 0;

  // It has joined, is lost, or has begun or ceased to take work.
  virtual void OnNodeChanged(NodeId node) = 0;

 protected:
  ~Supplier() = default;
};

}  // namespace covey::head
