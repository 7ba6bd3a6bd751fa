#include "head/cluster/resource_table.h"

#include <algorithm>

#include "common/check.h"

namespace covey::head {
namespace {

int64_t ShareOfEachGpu(const Allocation& allocation) {
  return std::min(allocation.amounts.Get(kGpu), kWhole);
}

Pool MakePool(NodeId node, LeaseId bundle, const Room& total) {
  return {.node = node,
          .bundle = bundle,
          .total = total,
          .free = total,
          .attainable = total,
          .loans = Loans(total.amounts.Get(kCpu))};
}

bool Suits(const Pool& pool, const Request& request) {
  return pool.total.Fits(request.amounts) &&
         (!request.scope.needs_cpu_node || pool.total.amounts.Get(kCpu) > 0);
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

std::optional<std::vector<int>> Room::PickGpus(int64_t amount) const {
  if (amount == 0) return std::vector<int>();
  std::vector<int> devices;
  for (int gpu = 0; gpu < std::ssize(of_gpu); ++gpu) {
    if (of_gpu[gpu] >= std::min(amount, kWhole)) devices.push_back(gpu);
  }
  const int64_t needed = std::max<int64_t>(1, amount / kWhole);
  if (std::ssize(devices) < needed) return std::nullopt;
  std::ranges::sort(devices, {}, [&](int gpu) { return std::pair(of_gpu[gpu], gpu); });
  devices.resize(needed);
  return devices;
}

bool Room::Fits(const Resources& request) const {
  return amounts.Covers(request) && PickGpus(request.Get(kGpu));
}

std::vector<absl::string_view> Room::Shortages(const Resources& request) const {
  std::vector<absl::string_view> names;
  for (const auto& [resource, amount] : request.entries()) {
    if (amounts.Get(resource) < amount || (resource == kGpu && !PickGpus(amount))) {
      names.emplace_back(resource);
    }
  }
  return names;
}

void Room::Take(const Allocation& allocation) {
  amounts -= allocation.amounts;
  for (const int gpu : allocation.gpus) of_gpu[gpu] -= ShareOfEachGpu(allocation);
}

void Room::Give(const Allocation& allocation) {
  amounts += allocation.amounts;
  for (const int gpu : allocation.gpus) of_gpu[gpu] += ShareOfEachGpu(allocation);
}

Resources Pool::Available() const {
  Resources available = free.amounts;
  available.Set(kCpu, std::max<int64_t>(0, free_cpus() - loans.IdleInBundles()));
  return available;
}

Allocation Pool::Allocate(const Room& room, const Resources& request) const {
  return {node, request, *room.PickGpus(request.Get(kGpu)), bundle};
}

void ResourceTable::AddNode(NodeId node, std::string name, const Resources& total) {
  const Room room = {total, std::vector<int64_t>(total.Get(kGpu) / kWhole, kWhole)};
  const auto [place, added] = nodes_.emplace(node, MakePool(node, {}, room));
  COVEY_CHECK(added);
  place->second.name = std::move(name);
  place->second.last_used = now_;
  total_ += total;
  ranking_.Update(place->second);
}

void ResourceTable::RemoveNode(NodeId node) {
  const Pool& pool = nodes_.at(node);
  COVEY_CHECK(pool.leases.empty());
  total_ -= pool.total.amounts;
  ranking_.Remove(pool);
  nodes_.erase(node);
}

void ResourceTable::SetClosed(NodeId node, std::string reason) {
  Pool& pool = nodes_.at(node);
  pool.closed_reason = std::move(reason);
  ranking_.Update(pool);
}

bool ResourceTable::Admits(const Lease& lease) const {
  const Allocation& allocation = lease.allocation;
  const Pool* pool = FindPool(allocation.node, allocation.bundle);
  if (!pool || pool->node != allocation.node) return false;
  const auto can_lend = [&](LeaseId id) { return !leases_.at(id).is_command; };
  const auto has_room_for = [&](const Resources::Entry& entry) {
    if (pool->free.amounts.Get(entry.first) >= entry.second) return true;
    return entry.first == kCpu && pool->total.amounts.Get(kCpu) >= entry.second &&
           (!lease.is_command || std::ranges::any_of(pool->leases, can_lend));
  };
  const auto has_share_of = [&](int gpu) {
    return gpu >= 0 && gpu < std::ssize(pool->free.of_gpu) &&
           pool->free.of_gpu[gpu] >= ShareOfEachGpu(allocation);
  };
  return std::ranges::all_of(allocation.amounts.entries(), has_room_for) &&
         std::ranges::all_of(allocation.gpus, has_share_of);
}

void ResourceTable::Grant(LeaseId id, Lease lease) {
  COVEY_CHECK(!leases_.contains(id) && Admits(lease));
  const Allocation& allocation = lease.allocation;
  Pool& pool = PoolOf(allocation);
  lease.debts = pool.loans.Borrow(allocation.amounts.Get(kCpu), lease.depth, pool.free_cpus());
  pool.leases.insert(id);
  pool.free.Take(allocation);
  if (lease.tenure == Tenure::kLasting) pool.attainable.Take(allocation);
  if (lease.is_bundle) {
    AddBundle(id, lease);
  } else {
    ++nodes_.at(allocation.node).processes;
  }
  leases_.emplace(id, std::move(lease));
  Update(pool);
}

void ResourceTable::AddBundle(LeaseId id, const Lease& lease) {
  const NodeId node = lease.allocation.node;
  Room room = {.of_gpu = std::vector<int64_t>(nodes_.at(node).total.of_gpu.size())};
  room.Give(lease.allocation);
  const Pool& bundle = bundles_.emplace(id, MakePool(node, id, room)).first->second;
  bundles_by_owner_[lease.owner].push_back(&bundle);
}

void ResourceTable::Release(LeaseId id) {
  SetLent(id, false);
  const Lease& lease = leases_.at(id);
  Pool& pool = PoolOf(lease.allocation);
  pool.loans.Repay(lease.debts);
  pool.leases.erase(id);
  pool.last_used = now_;
  pool.free.Give(lease.allocation);
  if (lease.tenure == Tenure::kLasting) pool.attainable.Give(lease.allocation);
  if (lease.is_bundle) {
    const Pool& bundle = bundles_.at(id);
    COVEY_CHECK(bundle.leases.empty());
    std::vector<const Pool*>& siblings = bundles_by_owner_.at(lease.owner);
    std::erase(siblings, &bundle);
    if (siblings.empty()) bundles_by_owner_.erase(lease.owner);
    bundles_.erase(id);
  } else {
    --nodes_.at(pool.node).processes;
  }
  leases_.erase(id);
  Update(pool);
}

void ResourceTable::SetLent(LeaseId id, bool lent) {
  Lease& lease = leases_.at(id);
  if (std::exchange(lease.lent, lent) == lent) return;
  lenders_ = lent ? lenders_ + 1 : lenders_ - 1;
  Pool& pool = PoolOf(lease.allocation);
  const int64_t cpus = lease.allocation.amounts.Get(kCpu) * (lent ? 1 : -1);
  pool.free.AddCpus(cpus);
  pool.loans.Lend({{lease.depth}, cpus});
  if (lease.tenure != Tenure::kLasting) {
    lent ? pool.attainable.Take(lease.allocation) : pool.attainable.Give(lease.allocation);
  }
  Update(pool);
}

void ResourceTable::Update(Pool& pool) {
  pool.loans.Observe(pool.free_cpus(), now_);
  if (pool.free_cpus() < 0) {
    oversubscribed_.emplace(pool.node, pool.bundle);
  } else {
    oversubscribed_.erase({pool.node, pool.bundle});
  }
  if (pool.bundle == LeaseId{}) return ranking_.Update(pool);

  const Loans::Loan spare = pool.loans.Spare(pool.free_cpus());
  const Loans::Loan before = std::exchange(pool.passed_on, spare);
  if (spare == before) return;
  Pool& node = nodes_.at(pool.node);
  node.loans.Lend({before.source, -before.cpus});
  node.loans.Lend(spare);
  node.free.AddCpus(spare.cpus - before.cpus);
  Update(node);
}

const Pool* ResourceTable::FindNode(NodeId node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? nullptr : &found->second;
}

const Pool* ResourceTable::FindBundle(LeaseId id) const {
  const auto found = bundles_.find(id);
  return found == bundles_.end() ? nullptr : &found->second;
}

const Pool* ResourceTable::FindPool(NodeId node, LeaseId bundle) const {
  return bundle == LeaseId{} ? FindNode(node) : FindBundle(bundle);
}

Pool& ResourceTable::PoolOf(const Allocation& allocation) {
  return allocation.bundle == LeaseId{} ? nodes_.at(allocation.node)
                                        : bundles_.at(allocation.bundle);
}

const Lease* ResourceTable::FindLease(LeaseId id) const {
  const auto found = leases_.find(id);
  return found == leases_.end() ? nullptr : &found->second;
}

std::vector<LeaseId> ResourceTable::LeasesOn(const Pool& node) const {
  std::vector<LeaseId> leases;
  for (const LeaseId id : node.leases) {
    if (const Pool* bundle = FindBundle(id)) {
      leases.insert(leases.end(), bundle->leases.begin(), bundle->leases.end());
    }
    leases.push_back(id);
  }
  return leases;
}

std::vector<const Pool*> ResourceTable::PoolsFor(const Request& request) const {
  return PoolsIn(ReachOf(request));
}

std::vector<const Pool*> ResourceTable::PoolsIn(Reach reach) const {
  if (reach.any_node) {
    reach.pools.reserve(reach.pools.size() + nodes_.size());
    for (const auto& [id, node] : nodes_) reach.pools.push_back(&node);
  }
  return std::move(reach.pools);
}

ResourceTable::Reach ResourceTable::ReachOf(const Request& request) const {
  Reach reach = ReachOfScope(request);
  if (request.scope.shunned.empty()) return reach;
  Request anywhere = request;
  if (request.scope.soft) anywhere.scope.node = {};
  const auto is_shunned = [&](const Pool* pool) {
    return std::ranges::count(request.scope.shunned, pool->node) > 0;
  };
  if (std::ranges::none_of(PoolsIn(reach), is_shunned)) return reach;
  std::vector<const Pool*> others = PoolsIn(ReachOfScope(anywhere));
  std::erase_if(others,
                [&](const Pool* pool) { return is_shunned(pool) || !Suits(*pool, request); });
  return others.empty() ? reach : Reach{std::move(others)};
}

ResourceTable::Reach ResourceTable::ReachOfScope(const Request& request) const {
  const Scope& scope = request.scope;
  if (scope.group != OwnerId{}) {
    const auto found = bundles_by_owner_.find(scope.group);
    if (found == bundles_by_owner_.end() || scope.bundle >= std::ssize(found->second)) return {};
    return {scope.bundle < 0 ? found->second : std::vector{found->second[scope.bundle]}};
  }
  const Pool* chosen = scope.node == NodeId{} ? nullptr : FindNode(scope.node);
  const bool is_bound =
      (chosen && Suits(*chosen, request)) || (scope.node != NodeId{} && !scope.soft);

  Reach reach = {.any_node = !is_bound};
  if (const auto kept = bundles_by_owner_.find(scope.reserve); kept != bundles_by_owner_.end()) {
    std::ranges::copy_if(kept->second, std::back_inserter(reach.pools), [&](const Pool* bundle) {
      return (!is_bound || bundle->node == scope.node) && bundle->total.Fits(request.amounts);
    });
  }
  if (is_bound && chosen) reach.pools.push_back(chosen);
  return reach;
}

std::vector<const Pool*> ResourceTable::Oversubscribed() const {
  std::vector<const Pool*> pools;
  for (const auto& [node, bundle] : oversubscribed_) pools.push_back(FindPool(node, bundle));
  return pools;
}

Resources ResourceTable::Available() const {
  Resources available;
  for (const auto& [id, node] : nodes_) available += node.Available();
  return available;
}

void ResourceTable::CheckPool(const Pool& pool) const {
  Room free = pool.total;
  Room attainable = pool.total;
  int64_t blocked = 0;
  for (const LeaseId id : pool.leases) {
    const Lease& lease = leases_.at(id);
    const int64_t lent = lease.lent ? lease.allocation.amounts.Get(kCpu) : 0;
    COVEY_CHECK(FindPool(lease.allocation.node, lease.allocation.bundle) == &pool);
    free.Take(lease.allocation);
    free.AddCpus(lease.is_bundle ? bundles_.at(id).passed_on.cpus : lent);
    if (lease.lent || lease.tenure == Tenure::kLasting) attainable.Take(lease.allocation);
    blocked += lent > 0 ? 1 : 0;
  }
  COVEY_CHECK(free == pool.free && attainable == pool.attainable);
  COVEY_CHECK(blocked == pool.loans.blocked());
  COVEY_CHECK(oversubscribed_.contains({pool.node, pool.bundle}) == (pool.free_cpus() < 0));
  for (const auto& [name, amount] : free.amounts.entries()) COVEY_CHECK(amount > 0 || name == kCpu);
  for (const int64_t share : free.of_gpu) COVEY_CHECK(share >= 0);
}

void ResourceTable::CheckInvariants() const {
  Resources total;
  size_t processes = 0;
  for (const auto& [id, node] : nodes_) {
    CheckPool(node);
    ranking_.Check(node);
    total += node.total.amounts;
    processes += node.processes;
  }
  for (const auto& [id, bundle] : bundles_) CheckPool(bundle);
  COVEY_CHECK(total == total_ && processes + bundles_.size() == leases_.size());
}

}  // namespace covey::head
