#pragma once

#include <compare>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include "common/ids.h"
#include "common/resources.h"

namespace covey::head {

struct Pool;

// How well a pool suits a request, as far as that does not depend on where the request comes from.
// Lower is better: one with the fewest leases if it `spreads`, then one without GPUs, then one
// whose CPUs are least busy.
struct Merit {
  Merit(const Pool& pool, bool spreads);

  size_t crowd;
  bool has_gpus;
  double busy;
  size_t leases;

  auto operator<=>(const Merit&) const = default;
};

// The open nodes in the order of their merit, so that a placement looks at a few of them, however
// many there are. Not thread-safe: owned by the resource table.
class NodeRanking {
 public:
  // Returns true to end the walk.
  using Visit = absl::FunctionRef<bool(const Pool&)>;

  // Call after each change to a node, which must stay where it is until Remove.
  void Update(const Pool& node);
  void Remove(const Pool& node);

  // Visits at least those that have some of each of `amounts` free, best first.
  void Walk(const Resources& amounts, bool spreads, Visit visit) const;

  // Visits those in which lent CPUs lie idle, best first.
  void WalkLenders(bool spreads, Visit visit) const;

  // Call for each node of the table.
  void Check(const Pool& node) const;

 private:
  using Order = absl::btree_map<std::pair<Merit, NodeId>, const Pool*>;

  struct List {
    Order packing;
    Order spreading;

    void Walk(bool spreads, Visit visit) const;
  };

  // Where an open node is listed.
  struct Entry {
    Merit packing;
    Merit spreading;
    std::vector<List*> lists;
  };

  void Unlist(NodeId node);

  absl::flat_hash_map<NodeId, Entry> entries_;
  List open_;
  List lenders_;

  // For each resource, those that have some of it free.
  absl::node_hash_map<std::string, List> by_resource_;
};

}  // namespace covey::head
