#include "head/cluster/cluster_status.h"

#include <algorithm>

#include "common/object_id.h"

namespace covey::head {
namespace {

// Protobuf refuses messages that are nested very deep, so the owners below this depth are listed
// side by side.
constexpr int kDeepestShown = 32;

// `amounts`, with a 0 for CPU and for whatever else `total` has and it lacks.
ResourceMap WithKeysOf(const Resources& total, const Resources& amounts) {
  ResourceMap map = amounts.ToMap();
  map.insert({std::string(kCpu), 0});
  for (const auto& [resource, amount] : total.entries()) map.insert({resource, 0});
  return map;
}

void AddStore(const Node& node, bool less_stored, ResourceMap& map) {
  const int64_t size = node.record.info().store_bytes();
  if (size <= 0 || node.lost_reason) return;
  const int64_t stored = less_stored ? std::clamp<int64_t>(node.stored_bytes, 0, size) : 0;
  map[std::string(kObjectStoreMemory)] += static_cast<double>(size - stored);
}

// Adds to `held` what they hold outside of groups.
void DescribeLeases(const Cluster& cluster, const Owner& owner, v1::Owner& described,
                    Resources& held) {
  for (const LeaseId id : owner.leases) {
    const Lease& found = *cluster.table().FindLease(id);
    const Allocation& allocation = found.allocation;
    const Node& node = cluster.members().nodes().at(allocation.node);
    v1::Lease& lease = *described.add_leases();
    lease.set_node(node.name());
    *lease.mutable_resources() = allocation.amounts.ToMap();
    for (const int gpu : allocation.gpus) lease.add_gpus(node.record.info().gpus(gpu));
    lease.set_lent(found.lent);
    lease.set_reserved(found.is_bundle);
    lease.set_in_group(allocation.bundle != LeaseId{});
    if (!lease.in_group()) held += allocation.amounts;
    if (cluster.IsStopping(id) && found.tenure != Tenure::kUntilReclaimed)
      described.set_ending(true);
  }
}

// Describes all of an owner but its children, which are added to `children`. Returns what it holds.
Resources DescribeAlone(const Cluster& cluster, OwnerId id, v1::Owner& described,
                        std::vector<OwnerId>& children) {
  const Owner& owner = *cluster.tree().Find(id);
  described.set_kind(owner.name.kind);
  described.set_name(owner.name.name);
  described.set_id(owner.name.id);
  described.set_ending(owner.ending);
  if (const Tenant* tenant = cluster.scheduler().Find(id)) {
    described.set_wait_reason(tenant->WaitReason());
  }
  Resources held;
  DescribeLeases(cluster, owner, described, held);
  for (const OwnerId child : owner.children) {
    if (cluster.tree().Shown(child) == child) {
      children.push_back(child);
    } else {
      const Owner& part = *cluster.tree().Find(child);
      DescribeLeases(cluster, part, described, held);
      children.insert(children.end(), part.children.begin(), part.children.end());
    }
  }
  return held;
}

// Returns what the owner and all below it hold.
Resources DescribeOwner(const Cluster& cluster, OwnerId id, int depth, v1::Owner& described) {
  std::vector<OwnerId> children;
  Resources held = DescribeAlone(cluster, id, described, children);
  for (size_t next = 0; next < children.size();) {
    const OwnerId child = children[next++];
    v1::Owner& below = *described.add_children();
    if (depth < kDeepestShown) {
      held += DescribeOwner(cluster, child, depth + 1, below);
    } else {
      const Resources own = DescribeAlone(cluster, child, below, children);
      *below.mutable_held() = own.ToMap();
      held += own;
    }
  }
  *described.mutable_held() = held.ToMap();
  return held;
}

}  // namespace

ResourceMap TotalResources(const Cluster& cluster) {
  ResourceMap map = WithKeysOf(cluster.table().Total(), cluster.table().Total());
  for (const auto& [id, node] : cluster.members().nodes()) AddStore(node, false, map);
  return map;
}

ResourceMap AvailableResources(const Cluster& cluster) {
  ResourceMap map = WithKeysOf(cluster.table().Total(), cluster.table().Available());
  for (const auto& [id, node] : cluster.members().nodes()) AddStore(node, true, map);
  return map;
}

v1::Node DescribeNode(const Cluster& cluster, const Node& node) {
  const Pool* pool = cluster.table().FindNode(node.id());
  const internal::NodeInfo& info = node.record.info();
  v1::Node described;
  described.set_name(node.name());
  described.set_id(Hex(info.id()));
  described.set_for_driver(info.for_driver());
  described.set_host(info.host());
  described.set_pid(info.pid());
  described.set_address(info.address());
  described.set_launch(info.launch());
  described.set_release(info.release());
  described.set_state_reason(node.lost_reason.value_or(node.ClosedReason()));
  if (node.lost_reason || (!pool && !info.for_driver())) {
    described.set_state(v1::Node::LOST);
    return described;
  }
  described.set_state(described.state_reason().empty() ? v1::Node::READY : v1::Node::UNAVAILABLE);
  if (node.end != kNever) {
    described.set_seconds_left(
        std::max(0.0, std::chrono::duration<double>(node.end - cluster.now()).count()));
  }
  const Resources total = pool ? pool->total.amounts : Resources();
  *described.mutable_total() = WithKeysOf(total, total);
  *described.mutable_available() = WithKeysOf(total, pool ? pool->Available() : total);
  AddStore(node, false, *described.mutable_total());
  AddStore(node, true, *described.mutable_available());
  return described;
}

v1::ClusterStatus DescribeCluster(const Cluster& cluster) {
  v1::ClusterStatus status;
  status.set_release(COVEY_VERSION);
  *status.mutable_cluster() = TotalResources(cluster);
  *status.mutable_available() = AvailableResources(cluster);

  std::vector<const Node*> nodes;
  for (const auto& [id, node] : cluster.members().nodes()) nodes.push_back(&node);
  std::ranges::sort(nodes, {}, [](const Node* node) { return node->record.number(); });
  for (const Node* node : nodes) {
    *status.add_nodes() = DescribeNode(cluster, *node);
  }
  for (const OwnerId owner : cluster.tree().Find(kRootOwner)->children) {
    DescribeOwner(cluster, owner, 1, *status.add_owners());
  }
  return status;
}

}  // namespace covey::head
