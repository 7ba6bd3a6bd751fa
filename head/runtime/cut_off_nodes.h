#pragma once

#include <string>
#include <vector>

#include <absl/container/btree_map.h>

#include "common/clock.h"
#include "common/ids.h"

namespace covey::head {

// The nodes that have lately failed to reach the caller of a queue of tasks, though the head can
// reach both. The caller never hears of a lease there, so only the head can move its tasks.
class CutOffNodes {
 public:
  // `why` is a sentence that names the node.
  void Add(NodeId node, std::string why, Instant now);

  // Gives those that have not failed for a while another chance. False if there are none.
  bool Expire(Instant now);

  // Empty if `node` is not one of them.
  std::string Why(NodeId node) const;

  std::vector<NodeId> nodes() const;

 private:
  struct Cut {
    std::string why;
    Instant noticed;
  };

  absl::btree_map<NodeId, Cut> cuts_;
};

}  // namespace covey::head
