#include "head/cluster/placement.h"

#include <algorithm>
#include <compare>
#include <map>
#include <tuple>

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
  return pool.attainable.Fits(reservation.amounts) && table.Lasts(pool, scope);
}

// A refusal in one pool, and how near that pool comes among those that refuse in the same way.
struct Obstacle {
  Refusal::Kind kind = kNoNodes;
  double nearness = 0;
  absl::string_view resource;
  OwnerId reserved_for{};

  std::pair<Refusal::Kind, double> Rank() const { return {kind, nearness}; }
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
  if (!table.Lasts(pool, request.scope)) return Obstacle{kExpiring};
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

bool Spreads(const Request& request) {
  return request.strategy == Request::Strategy::kSpread && request.bundles.empty();
}

// Lower is better. Of the nodes that it is not near, the best is the first in the table's ranking.
auto Preference(const Pool& pool, const Request& request) {
  Merit merit(pool, Spreads(request));
  if (request.amounts.Get(kGpu) > 0) merit.has_gpus = false;
  const bool is_near =
      pool.node == request.near && (pool.total.amounts.Get(kCpu) == 0 || pool.free_cpus() > 0);
  return std::tuple(pool.bundle == LeaseId{}, merit.crowd, !is_near, merit);
}

// The best pool so far for a request without bundles, and the one that comes nearest among those
// that refuse it. Of equals, the first bundle wins, or else the node with the lower id.
class Contest {
 public:
  Contest(const ResourceTable& table, const Request& request,
          std::span<const Reservation> reservations)
      : table_(table), request_(request), reservations_(reservations) {}

  // Whether it has room. Bundles must enter before nodes.
  bool Enter(const Pool& pool) {
    const std::optional<Obstacle> obstacle = FindObstacle(table_, pool, request_, reservations_);
    if (!obstacle) {
      if (!best_ || Wins(Preference(*best_, request_) <=> Preference(pool, request_), pool, *best_))
        best_ = &pool;
    } else if (!nearest_ || Wins(obstacle->Rank() <=> obstacle_.Rank(), pool, *nearest_)) {
      obstacle_ = *obstacle;
      nearest_ = &pool;
    }
    return !obstacle;
  }

  // Whether a pool has room, or comes at least as near as any that has none of a resource free.
  bool IsSettled() const { return best_ || obstacle_.Rank() >= Obstacle{kBusy}.Rank(); }

  std::optional<Allocation> Allocate() const {
    if (!best_) return std::nullopt;
    return best_->Allocate(best_->free, request_.amounts);
  }

  Refusal Refuse() const {
    if (!nearest_) return {};
    return {obstacle_.kind, nearest_->node, nearest_->bundle, std::string(obstacle_.resource),
            obstacle_.reserved_for};
  }

 private:
  static bool Wins(std::partial_ordering order, const Pool& pool, const Pool& holder) {
    return std::is_gt(order) ||
           (std::is_eq(order) && holder.bundle == LeaseId{} && pool.node < holder.node);
  }

  const ResourceTable& table_;
  const Request& request_;
  const std::span<const Reservation> reservations_;
  const Pool* best_ = nullptr;
  const Pool* nearest_ = nullptr;
  Obstacle obstacle_;
};

Placement PlaceOne(const ResourceTable& table, const Request& request,
                   std::span<const Reservation> reservations) {
  Contest contest(table, request, reservations);
  const auto enter = [&](const Pool& pool) { return contest.Enter(pool); };
  const ResourceTable::Reach reach = table.ReachOf(request);
  for (const Pool* pool : reach.pools) enter(*pool);
  if (reach.any_node) {
    if (const Pool* near = table.FindNode(request.near)) enter(*near);
    table.ranking().Walk(request.amounts, Spreads(request), enter);
    // The rest have no room, and can only give a better reason.
    for (const auto& [id, node] : table.nodes()) {
      if (contest.IsSettled()) break;
      enter(node);
    }
  }
  if (std::optional<Allocation> allocation = contest.Allocate()) {
    return std::vector{*std::move(allocation)};
  }
  return contest.Refuse();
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
  const auto total = [](const Pool& pool) { return pool.total; };
  if (closed && fits(total)) return {kClosed, closed->node};
  if (request.scope.duration > Duration() && Arrange(request, SitesFor(table, {}, total))) {
    return {kExpiring};
  }
  return {table.nodes().empty() ? kNoNodes : kTooLarge};
}

Placement PlaceBundles(const ResourceTable& table, const Request& request,
                       std::span<const Reservation> reservations) {
  Refusal kept;
  const auto arrange = [&](std::span<const Reservation> binding) {
    std::vector<Site> sites = SitesFor(table, request, [&](const Pool& pool) {
      return RoomFor(table, pool, request, binding, kept);
    });
    std::ranges::stable_sort(sites, {},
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
  return request.bundles.empty() ? PlaceOne(table, request, reservations)
                                 : PlaceBundles(table, request, reservations);
}

std::optional<Allocation> PlaceOnLoan(const ResourceTable& table, const Request& request) {
  if (!request.bundles.empty() || request.amounts.Get(kCpu) == 0) return std::nullopt;
  const ResourceTable::Reach reach = table.ReachOf(request);
  // What is reserved for it comes first, or it would keep the lender's CPUs beside an empty bundle.
  const bool only_bundles = std::ranges::any_of(reach.pools, [&](const Pool* pool) {
    return request.scope.reserve != OwnerId{} && pool->bundle != LeaseId{} &&
           !FindObstacle(table, *pool, request, {});
  });
  Contest contest(table, request, {});
  const auto enter = [&](const Pool& pool) {
    return (!only_bundles || pool.bundle != LeaseId{}) && pool.loans.IdleAbove(request.depth) > 0 &&
           contest.Enter(pool);
  };
  for (const Pool* pool : reach.pools) enter(*pool);
  if (reach.any_node && !only_bundles) {
    if (const Pool* near = table.FindNode(request.near)) enter(*near);
    table.ranking().WalkLenders(Spreads(request), enter);
  }
  return contest.Allocate();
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
