#include "head/cluster/reclaimer.h"

#include <algorithm>

namespace covey::head {
namespace {

// A lease is not reclaimed for fairness sooner, so that queues which take turns get work done.
constexpr Duration kQuantum = std::chrono::milliseconds(200);

// For one line in one review, which bounds its cost.
constexpr size_t kMostRequestsFed = 64;

}  // namespace

void Reclaimer::Add(LeaseId lease, OwnerId tenant) {
  terms_.emplace(lease, Term{tenant, table_.now()});
}

bool Reclaimer::Remove(LeaseId lease) {
  const auto term = terms_.extract(lease);
  return term && term.mapped().reclaimed;
}

void Reclaimer::Reclaim(LeaseId lease) {
  Term& term = terms_.at(lease);
  if (std::exchange(term.reclaimed, true)) return;
  scheduler_.Discharge(term.tenant, table_.FindLease(lease)->allocation);
  scheduler_.SendBack(term.tenant);
  reclaimed_.emplace_back(lease, term.tenant);
}

void Reclaimer::Vacate(const Pool& node) {
  for (const LeaseId lease : table_.LeasesOn(node)) {
    if (terms_.contains(lease)) Reclaim(lease);
  }
}

void Reclaimer::Review() {
  for (const Pool* pool : table_.Oversubscribed()) Repay(*pool);
  for (const Scheduler::Line* line : scheduler_.hungry()) Feed(*line);
  prospects_.clear();
}

void Reclaimer::Repay(const Pool& pool) {
  int64_t owed = -pool.free_cpus();

  // Borrowers first, and of those the youngest.
  std::vector<std::tuple<bool, LeaseId, int64_t>> candidates;
  for (const LeaseId id : pool.leases) {
    const Lease& lease = *table_.FindLease(id);
    const int64_t cpus = lease.allocation.amounts.Get(kCpu);
    if (!terms_.contains(id) || lease.lent || cpus == 0) continue;
    if (terms_.at(id).reclaimed) {
      owed -= cpus;
    } else {
      candidates.emplace_back(!lease.debts.empty(), id, cpus);
    }
  }
  std::ranges::sort(candidates, std::greater());
  for (const auto& [borrows, id, cpus] : candidates) {
    if (owed <= 0) break;
    Reclaim(id);
    owed -= cpus;
  }
}

void Reclaimer::Feed(const Scheduler::Line& line) {
  const Request& request = *line.request;
  Waiter waiter = {.id = line.head(), .depth = request.depth};
  if (!request.bundles.empty()) {
    // Only what it has reserved would stay free until it has the rest.
    for (const Reservation& part : line.reserved) {
      MakeRoom({table_.FindNode(part.scope.node)}, part.amounts, waiter);
    }
    return;
  }

  std::vector<const Pool*> pools = table_.PoolsFor(request);
  std::erase_if(pools, [&](const Pool* pool) {
    return !table_.FindNode(pool->node)->closed_reason.empty() ||
           !pool->total.Fits(request.amounts) || !table_.Lasts(*pool, request.scope);
  });
  // Reclaiming may reorder the queue.
  std::vector<OwnerId> tenants;
  for (const auto& [leases, turn, id] : line.queue) {
    tenants.push_back(id);
    if (tenants.size() == kMostRequestsFed) break;
  }
  size_t fed = 0;
  for (const OwnerId id : tenants) {
    waiter.id = id;
    waiter.gain = {};
    for (size_t wants = scheduler_.Find(id)->Wants(); wants > 0; --wants) {
      if (++fed > kMostRequestsFed || !MakeRoom(pools, request.amounts, waiter)) break;
      waiter.gain += request.amounts;
      waiter.line_gain += request.amounts;
    }
    if (waiter.gain.entries().empty()) return;
  }
}

Reclaimer::Prospect& Reclaimer::ProspectOf(const Pool& pool) {
  const auto [place, is_new] = prospects_.try_emplace(&pool);
  Prospect& prospect = place->second;
  if (!is_new) return prospect;
  prospect.room = pool.free;
  // Whoever may have the idle lent CPUs has been given them.
  prospect.room.AddCpus(-std::clamp<int64_t>(pool.free_cpus(), 0, pool.loans.Idle()));
  for (const LeaseId id : pool.leases) {
    const auto term = terms_.find(id);
    const Lease& lease = *table_.FindLease(id);
    if (term == terms_.end() || lease.lent) continue;
    if (term->second.reclaimed) {
      prospect.room.Give(lease.allocation);
    } else if (table_.now() - term->second.start >= kQuantum) {
      prospect.candidates.push_back(id);
    }
  }
  return prospect;
}

bool Reclaimer::MakeRoom(const std::vector<const Pool*>& pools, const Resources& amounts,
                         Waiter& waiter) {
  waiter.outranks.clear();
  auto found = std::ranges::find_if(
      pools, [&](const Pool* pool) { return ProspectOf(*pool).room.Fits(amounts); });
  if (found == pools.end()) {
    found = std::ranges::find_if(
        pools, [&](const Pool* pool) { return ReclaimFor(*pool, amounts, waiter); });
  }
  if (found == pools.end()) return false;
  Room& room = ProspectOf(**found).room;
  room.Take((*found)->Allocate(room, amounts));
  return true;
}

bool Reclaimer::ReclaimFor(const Pool& pool, const Resources& amounts, Waiter& waiter) {
  Prospect& prospect = ProspectOf(pool);
  Room room = prospect.room;
  std::vector<LeaseId> chosen;
  for (const LeaseId id : prospect.candidates) {
    if (!MayYield(pool, id, waiter)) continue;
    const Allocation& allocation = table_.FindLease(id)->allocation;
    const auto holds = [&](absl::string_view name) { return allocation.amounts.Get(name) > 0; };
    if (std::ranges::none_of(room.Shortages(amounts), holds)) continue;
    room.Give(allocation);
    chosen.push_back(id);
    if (!room.Fits(amounts)) continue;
    for (const LeaseId lease : chosen) Reclaim(lease);
    prospect.room = std::move(room);
    return true;
  }
  return false;
}

bool Reclaimer::MayYield(const Pool& pool, LeaseId id, Waiter& waiter) const {
  const Term& term = terms_.at(id);
  if (term.reclaimed || term.tenant == waiter.id) return false;
  const Lease& lease = *table_.FindLease(id);
  for (const auto& [source, cpus] : lease.debts) {
    // Its CPUs would go back to their lender, and from there to the same tenant.
    const bool has_first_call = waiter.depth <= source.depth && source.depth < lease.depth;
    if (has_first_call && pool.loans.IsLending(source)) return false;
  }
  const auto [known, is_new] = waiter.outranks.try_emplace(term.tenant);
  if (is_new) {
    known->second = scheduler_.Outranks(waiter.id, waiter.gain, waiter.line_gain, term.tenant,
                                        lease.allocation.amounts);
  }
  return known->second;
}

}  // namespace covey::head
