#include "head/cluster/resource_table.h"

#include <algorithm>

#include "common/check.h"

namespace covey::head {
namespace {

int64_t ShareOfEachGpu(const Allocation& allocation) {
  return std::min(allocation.amounts.Get(kGpu), kWhole);
}

void Subtract(const Allocation& allocation, Capacity& node) {
  node.free -= allocation.amounts;
  for (const int gpu : allocation.gpus) node.free_of_gpu[gpu] -= ShareOfEachGpu(allocation);
}

}  // namespace

Allocation Allocation::FromGrant(NodeId node, const internal::Grant& grant) {
  return {node, Resources::FromProto(grant.amounts()), {grant.gpus().begin(), grant.gpus().end()}};
}

internal::Grant Allocation::ToGrant() const {
  internal::Grant grant;
  *grant.mutable_amounts() = amounts.ToProto();
  grant.mutable_gpus()->Assign(gpus.begin(), gpus.end());
  return grant;
}

std::optional<std::vector<int>> Capacity::PickGpus(int64_t amount) const {
  if (amount == 0) return std::vector<int>();
  std::vector<int> devices;
  for (int gpu = 0; gpu < std::ssize(free_of_gpu); ++gpu) {
    if (free_of_gpu[gpu] >= std::min(amount, kWhole)) devices.push_back(gpu);
  }
  const int64_t needed = std::max<int64_t>(1, amount / kWhole);
  if (std::ssize(devices) < needed) return std::nullopt;
  std::ranges::sort(devices, {}, [&](int gpu) { return std::pair(free_of_gpu[gpu], gpu); });
  devices.resize(needed);
  return devices;
}

std::vector<absl::string_view> Capacity::Shortages(const Resources& request) const {
  std::vector<absl::string_view> names;
  for (const auto& [resource, amount] : request.entries()) {
    if (free.Get(resource) < amount || (resource == kGpu && !PickGpus(amount))) {
      names.emplace_back(resource);
    }
  }
  return names;
}

void ResourceTable::AddNode(NodeId node, std::string name, const Resources& total) {
  const auto [place, added] = nodes_.emplace(node, Capacity{std::move(name), total});
  COVEY_CHECK(added);
  Derive(place->second);
  total_ += total;
}

void ResourceTable::RemoveNode(NodeId node) {
  const Capacity& capacity = nodes_.at(node);
  COVEY_CHECK(capacity.leases.empty());
  total_ -= capacity.total;
  nodes_.erase(node);
}

void ResourceTable::SetClosed(NodeId node, std::string reason) {
  nodes_.at(node).closed_reason = std::move(reason);
}

bool ResourceTable::HasRoom(const Allocation& allocation) const {
  const Capacity* node = FindNode(allocation.node);
  return node && node->free.Covers(allocation.amounts) &&
         std::ranges::all_of(allocation.gpus, [&](int gpu) {
           return gpu >= 0 && gpu < std::ssize(node->free_of_gpu) &&
                  node->free_of_gpu[gpu] >= ShareOfEachGpu(allocation);
         });
}

void ResourceTable::Grant(LeaseId id, Lease lease) {
  COVEY_CHECK(!leases_.contains(id) && HasRoom(lease.allocation));
  Capacity& node = nodes_.at(lease.allocation.node);
  node.leases.insert(id);
  Subtract(lease.allocation, node);
  leases_[id] = std::move(lease);
}

void ResourceTable::Release(LeaseId id) {
  Capacity& node = nodes_.at(leases_.at(id).allocation.node);
  node.leases.erase(id);
  leases_.erase(id);
  Derive(node);
}

const Capacity* ResourceTable::FindNode(NodeId node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? nullptr : &found->second;
}

const Lease* ResourceTable::FindLease(LeaseId id) const {
  const auto found = leases_.find(id);
  return found == leases_.end() ? nullptr : &found->second;
}

Resources ResourceTable::Available() const {
  Resources available;
  for (const auto& [id, node] : nodes_) available += node.free;
  return available;
}

void ResourceTable::Derive(Capacity& node) const {
  node.free = node.total;
  node.free_of_gpu.assign(node.total.Get(kGpu) / kWhole, kWhole);
  for (const LeaseId id : node.leases) Subtract(leases_.at(id).allocation, node);
}

void ResourceTable::CheckInvariants() const {
  Resources total;
  size_t leases = 0;
  for (const auto& [id, node] : nodes_) {
    Capacity derived = node;
    Derive(derived);
    COVEY_CHECK(derived.free == node.free && derived.free_of_gpu == node.free_of_gpu);
    for (const auto& [resource, amount] : node.free.entries()) COVEY_CHECK(amount > 0);
    for (const int64_t share : node.free_of_gpu) COVEY_CHECK(share >= 0);
    for (const LeaseId lease : node.leases) COVEY_CHECK(leases_.at(lease).allocation.node == id);
    total += node.total;
    leases += node.leases.size();
  }
  COVEY_CHECK(total == total_ && leases == leases_.size());
}

}  // namespace covey::head
