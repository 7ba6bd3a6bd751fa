#include "head/cluster/cluster_status.h"

#include <algorithm>

namespace covey::head {
namespace {

// `amounts`, with a 0 for CPU and for whatever else `total` has and it lacks.
ResourceMap WithKeysOf(const Resources& total, const Resources& amounts) {
  ResourceMap map = amounts.ToMap();
  map.insert({std::string(kCpu), 0});
  for (const auto& [resource, amount] : total.entries()) map.insert({resource, 0});
  return map;
}

v1::Node DescribeNode(const Node& node, const Capacity* capacity) {
  const internal::NodeInfo& info = node.record.info();
  v1::Node described;
  described.set_name(node.name());
  described.set_host(info.host());
  described.set_pid(info.pid());
  described.set_address(info.address());
  described.set_state_reason(node.lost_reason.value_or(node.ClosedReason()));
  if (!capacity) {
    described.set_state(v1::Node::LOST);
    return described;
  }
  described.set_state(capacity->closed_reason.empty() ? v1::Node::READY : v1::Node::UNAVAILABLE);
  *described.mutable_total() = WithKeysOf(capacity->total, capacity->total);
  *described.mutable_available() = WithKeysOf(capacity->total, capacity->free);
  return described;
}

// Returns what the owner and all below it hold.
Resources DescribeOwner(const Cluster& cluster, OwnerId id,
                        absl::FunctionRef<std::string(OwnerId)> wait_reason, v1::Owner& described) {
  const Owner& owner = *cluster.tree().Find(id);
  described.set_kind(owner.kind);
  described.set_name(owner.name);
  described.set_ending(owner.ending);
  described.set_wait_reason(wait_reason(id));
  Resources held;
  for (const LeaseId lease_id : owner.leases) {
    const Allocation& allocation = cluster.table().FindLease(lease_id)->allocation;
    const Node& node = cluster.members().nodes().at(allocation.node);
    v1::Lease& lease = *described.add_leases();
    lease.set_node(node.name());
    *lease.mutable_resources() = allocation.amounts.ToMap();
    for (const int gpu : allocation.gpus) lease.add_gpus(node.record.info().gpus(gpu));
    held += allocation.amounts;
  }
  for (const OwnerId child : owner.children) {
    held += DescribeOwner(cluster, child, wait_reason, *described.add_children());
  }
  *described.mutable_held() = held.ToMap();
  return held;
}

}  // namespace

ResourceMap TotalResources(const Cluster& cluster) {
  return WithKeysOf(cluster.table().Total(), cluster.table().Total());
}

ResourceMap AvailableResources(const Cluster& cluster) {
  return WithKeysOf(cluster.table().Total(), cluster.table().Available());
}

v1::ClusterStatus DescribeCluster(const Cluster& cluster,
                                  absl::FunctionRef<std::string(OwnerId)> wait_reason) {
  v1::ClusterStatus status;
  *status.mutable_cluster() = TotalResources(cluster);
  *status.mutable_available() = AvailableResources(cluster);

  std::vector<const Node*> nodes;
  for (const auto& [id, node] : cluster.members().nodes()) nodes.push_back(&node);
  std::ranges::sort(nodes, {}, [](const Node* node) { return node->record.number(); });
  for (const Node* node : nodes) {
    *status.add_nodes() = DescribeNode(*node, cluster.table().FindNode(node->id()));
  }
  for (const OwnerId owner : cluster.tree().Find(kRootOwner)->children) {
    DescribeOwner(cluster, owner, wait_reason, *status.add_owners());
  }
  return status;
}

}  // namespace covey::head
