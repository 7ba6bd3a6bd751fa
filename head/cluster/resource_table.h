#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include "common/ids.h"
#include "common/resources.h"

namespace covey::head {

// A part of one node.
struct Allocation {
  NodeId node{};
  Resources amounts;

  // Indexes of devices, which share the GPU amount equally.
  std::vector<int> gpus;

  static Allocation FromGrant(NodeId node, const internal::Grant& grant);
  internal::Grant ToGrant() const;
};

struct Lease {
  OwnerId owner{};
  Allocation allocation;
};

// What one node offers, and what is left of it.
struct Capacity {
  std::string name;
  Resources total;
  absl::btree_set<LeaseId> leases;

  // Why it takes no new leases, reading on from its name. Empty if it does.
  std::string closed_reason;

  // Derived from `total` and `leases`.
  Resources free;
  std::vector<int64_t> free_of_gpu;

  // The devices that could give `amount` of GPU, or nothing if none can. A share goes to the
  // fullest device that has room, which keeps whole ones free.
  std::optional<std::vector<int>> PickGpus(int64_t amount) const;

  // The resources of which `request` needs more than can be had here now.
  std::vector<absl::string_view> Shortages(const Resources& request) const;
};

// The cluster's resources and who holds them. Not thread-safe: owned by the head's core.
class ResourceTable {
 public:
  void AddNode(NodeId node, std::string name, const Resources& total);

  // The node must have no leases left.
  void RemoveNode(NodeId node);

  // See Capacity::closed_reason.
  void SetClosed(NodeId node, std::string reason);

  // Whether the node is here and has all of `allocation` free.
  bool HasRoom(const Allocation& allocation) const;

  // The allocation must have room.
  void Grant(LeaseId id, Lease lease);

  // Call only once the worker has seen the lease's last process exit, or its node is lost.
  void Release(LeaseId id);

  const Capacity* FindNode(NodeId node) const;
  const Lease* FindLease(LeaseId id) const;
  const absl::btree_map<NodeId, Capacity>& nodes() const { return nodes_; }
  size_t lease_count() const { return leases_.size(); }

  const Resources& Total() const { return total_; }
  Resources Available() const;

  void CheckInvariants() const;

 private:
  void Derive(Capacity& node) const;

  absl::btree_map<NodeId, Capacity> nodes_;
  absl::node_hash_map<LeaseId, Lease> leases_;
  Resources total_;
};

}  // namespace covey::head
