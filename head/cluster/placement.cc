#include "head/cluster/placement.h"

#include <algorithm>
#include <map>

#include "head/cluster/arrange.h"

namespace covey::head {
namespace {

using enum Refusal::Kind;

// The resource of which `have` holds the smallest part of `request`, and that part.
std::pair<double, absl::string_view> Scarcest(const Resources& have, const Resources& request) {
  std::pair<double, absl::string_view> scarcest = {1, ""};
  for (const auto& [resource, amount] : request.entries()) {
    scarcest = std::min(scarcest, {static_cast<double>(have.Get(resource)) / amount, resource});
  }
  return scarcest;
}

// Of several, the one that people look at first: a GPU is scarcer than a CPU.
absl::string_view Foremost(const std::vector<absl::string_view>& shortages) {
  return std::ranges::count(shortages, kGpu) > 0 ? kGpu : shortages.front();
}

int64_t UsableCpus(const ResourceTable& table, const Pool& pool, const Request& request) {
  return pool.loans.Usable(request.depth, pool.free_cpus(), table.now());
}

bool IsOpen(const ResourceTable& table, const Pool& pool) {
  return table.FindNode(pool.node)->closed_reason.empty();
}

bool Binds(const ResourceTable& table, const Reservation& reservation, const Pool& pool) {
  const Scope& scope = reservation.scope;
  if (scope.group != OwnerId{}) {
    if (pool.bundle == LeaseId{} || table.FindLease(pool.bundle)->owner != scope.group)
      return false;
    if (scope.bundle >= 0 && table.PoolsFor({.scope = scope}) != std::vector{&pool}) return false;
  } else if (pool.bundle != LeaseId{} || (scope.node != NodeId{} && scope.node != pool.node)) {
    return false;
  }
  return pool.attainable.Fits(reservation.amounts);
}

// A refusal in one pool, and how near that pool comes among those that refuse in the same way.
struct Obstacle {
  Refusal::Kind kind = kNoNodes;
  double nearness = 0;
  absl::string_view resource;
  OwnerId reserved_for{};
};

std::optional<Obstacle> FindReservation(const ResourceTable& table, const Pool& pool,
                                        const Resources& amounts,
                                        std::span<const Reservation> reservations) {
  for (const Reservation& reservation : reservations) {
    if (!Binds(table, reservation, pool)) continue;
    Room left = pool.free;
    if (reservation.whole) left.amounts -= amounts;
    for (const absl::string_view resource : left.Shortages(reservation.amounts)) {
      if (amounts.Get(resource) > 0) return Obstacle{kReserved, 0, resource, reservation.owner};
    }
  }
  return std::nullopt;
}

std::optional<Obstacle> FindObstacle(const ResourceTable& table, const Pool& pool,
                                     const Request& request,
                                     std::span<const Reservation> reservations) {
  const Resources& amounts = request.amounts;
  if (!pool.total.amounts.Covers(amounts)) {
    const auto [part, resource] = Scarcest(pool.total.amounts, amounts);
    return Obstacle{kTooLarge, part, resource};
  }
  if (request.scope.needs_cpu_node && pool.total.amounts.Get(kCpu) == 0) {
    return Obstacle{kTooLarge, 1, kCpu};
  }
  if (!IsOpen(table, pool)) return Obstacle{kClosed};
  if (const auto shortages = pool.free.Shortages(amounts); !shortages.empty()) {
    return Obstacle{kBusy, Scarcest(pool.free.amounts, amounts).first, Foremost(shortages)};
  }
  if (table.FindNode(pool.node)->processes >= kMostLeasesOnANode) return Obstacle{kCrowded};
  if (const int64_t cpus = amounts.Get(kCpu); cpus > 0 && UsableCpus(table, pool, request) < cpus) {
    // What is lent in a bundle stays its group's, so to this request it is simply held.
    return Obstacle{pool.Available().Get(kCpu) < cpus ? kBusy : kLent, 0, kCpu};
  }
  return FindReservation(table, pool, amounts, reservations);
}

// Higher is better.
auto Preference(const Pool& pool, const Request& request) {
  const int64_t cpus = pool.total.amounts.Get(kCpu);
  const bool spreads = request.strategy == Request::Strategy::kSpread && request.bundles.empty();
  const bool is_near = pool.node == request.near && (cpus == 0 || pool.free_cpus() > 0);
  const bool spares_gpus = request.amounts.Get(kGpu) > 0 || pool.total.amounts.Get(kGpu) == 0;
  const double idle = static_cast<double>(pool.free_cpus()) / std::max<int64_t>(1, cpus);
  const auto emptiness = -std::ssize(pool.leases);
  const bool is_reserved = pool.bundle != LeaseId{};
  return std::tuple(is_reserved, spreads ? emptiness : 0, is_near, spares_gpus, idle, emptiness);
}

Placement PlaceOne(const ResourceTable& table, const Request& request,
                   const std::vector<const Pool*>& pools,
                   std::span<const Reservation> reservations) {
  const Pool* best = nullptr;
  Obstacle nearest;
  const Pool* nearest_pool = nullptr;
  for (const Pool* pool : pools) {
    if (const auto obstacle = FindObstacle(table, *pool, request, reservations)) {
      if (std::tie(obstacle->kind, obstacle->nearness) > std::tie(nearest.kind, nearest.nearness)) {
        nearest = *obstacle;
        nearest_pool = pool;
      }
    } else if (!best || Preference(*pool, request) > Preference(*best, request)) {
      best = pool;
    }
  }
  if (best) return std::vector{best->Allocate(best->free, request.amounts)};
  if (!nearest_pool) return Refusal{};
  return Refusal{nearest.kind, nearest_pool->node, nearest_pool->bundle,
                 std::string(nearest.resource), nearest.reserved_for};
}

// What is free in an open pool for `request`, less what is kept for others. `kept` gets the last of
// those.
std::optional<Room> RoomFor(const ResourceTable& table, const Pool& pool, const Request& request,
                            std::span<const Reservation> reservations, Refusal& kept) {
  if (!IsOpen(table, pool)) return std::nullopt;
  Room room = pool.free;
  room.amounts.Set(kCpu, UsableCpus(table, pool, request));
  for (const Reservation& reservation : reservations) {
    if (!Binds(table, reservation, pool)) continue;
    for (const auto& [resource, amount] : reservation.amounts.entries()) {
      const int64_t had = room.amounts.Get(resource);
      if (had <= 0 || request.amounts.Get(resource) == 0) continue;
      if (!reservation.whole && had >= amount) continue;
      room.amounts.Set(resource, std::max<int64_t>(0, had - amount));
      kept = {kReserved, pool.node, {}, resource, reservation.owner};
    }
  }
  return room;
}

Refusal RefuseBundles(const ResourceTable& table, const Request& request) {
  const auto fits = [&](absl::FunctionRef<std::optional<Room>(const Pool&)> room_of) {
    return Arrange(request, SitesFor(table, request, room_of)).has_value();
  };
  const Pool* closed = nullptr;
  Room free;
  const bool fits_open_nodes = fits([&](const Pool& pool) -> std::optional<Room> {
    if (!IsOpen(table, pool)) {
      closed = &pool;
      return std::nullopt;
    }
    free.amounts += pool.Available();
    free.of_gpu.insert(free.of_gpu.end(), pool.free.of_gpu.begin(), pool.free.of_gpu.end());
    return pool.total;
  });
  if (fits_open_nodes) {
    const auto shortages = free.Shortages(request.amounts);
    if (!shortages.empty()) return {.kind = kBusy, .resource = std::string(Foremost(shortages))};
    const bool needs_gpus = request.amounts.Get(kGpu) > 0;
    return {.kind = kBusy,
            .resource = needs_gpus ? std::string(kGpu) : request.amounts.entries().front().first};
  }
  if (closed && fits([](const Pool& pool) { return pool.total; })) return {kClosed, closed->node};
  return {table.nodes().empty() ? kNoNodes : kTooLarge};
}

Placement PlaceBundles(const ResourceTable& table, const Request& request,
                       std::span<const Reservation> reservations) {
  Refusal kept;
  const auto arrange = [&](std::span<const Reservation> binding) {
    std::vector<Site> sites = SitesFor(table, request, [&](const Pool& pool) {
      return RoomFor(table, pool, request, binding, kept);
    });
    std::ranges::stable_sort(sites, std::greater(),
                             [&](const Site& site) { return Preference(*site.pool, request); });
    return Arrange(request, std::move(sites));
  };
  if (auto allocations = arrange(reservations)) return *std::move(allocations);
  if (kept.kind == kReserved && arrange({})) return kept;
  return RefuseBundles(table, request);
}

}  // namespace

Placement Place(const ResourceTable& table, const Request& request,
                std::span<const Reservation> reservations) {
  return request.bundles.empty() ? PlaceOne(table, request, table.PoolsFor(request), reservations)
                                 : PlaceBundles(table, request, reservations);
}

std::optional<Allocation> PlaceOnLoan(const ResourceTable& table, const Request& request) {
  if (!request.bundles.empty() || request.amounts.Get(kCpu) == 0) return std::nullopt;
  std::vector<const Pool*> pools = table.PoolsFor(request);
  // What is reserved for it comes first, or it would keep the lender's CPUs beside an empty bundle.
  const auto has_room = [&](const Pool* pool) {
    return request.scope.reserve != OwnerId{} && pool->bundle != LeaseId{} &&
           !FindObstacle(table, *pool, request, {});
  };
  if (std::ranges::any_of(pools, has_room)) {
    std::erase_if(pools, [](const Pool* pool) { return pool->bundle == LeaseId{}; });
  }
  std::erase_if(pools, [&](const Pool* pool) { return pool->loans.IdleAbove(request.depth) == 0; });
  Placement placed = PlaceOne(table, request, pools, {});
  if (std::holds_alternative<Refusal>(placed)) return std::nullopt;
  return std::move(std::get<std::vector<Allocation>>(placed).front());
}

std::vector<Reservation> Reserve(const ResourceTable& table, const Request& request,
                                 OwnerId owner) {
  if (request.bundles.empty()) {
    Reservation reservation = {owner, request.amounts, request.scope};
    reservation.scope.reserve = {};
    if (request.scope.soft &&
        table.PoolsFor({.amounts = request.amounts, .scope = reservation.scope}) !=
            std::vector{table.FindNode(request.scope.node)}) {
      reservation.scope.node = {};
    }
    return {reservation};
  }
  const auto attainable = [&](const Pool& pool) {
    return IsOpen(table, pool) ? std::optional(pool.attainable) : std::nullopt;
  };
  const auto allocations = Arrange(request, SitesFor(table, request, attainable));
  if (!allocations) return {};
  std::map<NodeId, Resources> by_node;
  for (const Allocation& allocation : *allocations) by_node[allocation.node] += allocation.amounts;
  std::vector<Reservation> reservations;
  reservations.reserve(by_node.size());
  for (const auto& [node, amounts] : by_node) {
    reservations.push_back({owner, amounts, {.node = node}, true});
  }
  return reservations;
}

}  // namespace covey::head
