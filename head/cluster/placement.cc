#include "head/cluster/placement.h"

#include <algorithm>

namespace covey::head {
namespace {

// The resource of which `have` holds the smallest part of `request`, and that part.
std::pair<double, absl::string_view> Scarcest(const Resources& have, const Resources& request) {
  std::pair<double, absl::string_view> scarcest = {1, ""};
  for (const auto& [resource, amount] : request.entries()) {
    scarcest = std::min(scarcest, {static_cast<double>(have.Get(resource)) / amount, resource});
  }
  return scarcest;
}

// A refusal on one node, and how near that node comes among those that refuse in the same way.
struct Obstacle {
  Refusal::Kind kind = Refusal::Kind::kNoNodes;
  double nearness = 0;
  absl::string_view resource;
  OwnerId reserved_for{};
};

std::optional<Obstacle> FindObstacle(const Capacity& node, const Resources& request,
                                     std::span<const Reservation> reservations) {
  using enum Refusal::Kind;
  if (!node.total.Covers(request)) {
    const auto [part, resource] = Scarcest(node.total, request);
    return Obstacle{kTooLarge, part, resource};
  }
  if (!node.closed_reason.empty()) return Obstacle{kClosed};
  if (const auto shortages = node.Shortages(request); !shortages.empty()) {
    // Of several, the one that people look at first: a GPU is scarcer than a CPU.
    const bool lacks_gpu = std::ranges::count(shortages, kGpu) > 0;
    return Obstacle{kBusy, Scarcest(node.free, request).first,
                    lacks_gpu ? kGpu : shortages.front()};
  }
  if (node.leases.size() >= kMostLeasesOnANode) return Obstacle{kCrowded};
  for (const Reservation& reservation : reservations) {
    if (!node.total.Covers(reservation.request)) continue;
    for (const absl::string_view resource : node.Shortages(reservation.request)) {
      if (request.Get(resource) > 0) return Obstacle{kReserved, 0, resource, reservation.owner};
    }
  }
  return std::nullopt;
}

// Higher is better.
auto Preference(const Capacity& node, const Resources& request) {
  const bool spares_gpus = request.Get(kGpu) > 0 || node.free_of_gpu.empty();
  const double idle =
      static_cast<double>(node.free.Get(kCpu)) / std::max<int64_t>(1, node.total.Get(kCpu));
  return std::tuple(spares_gpus, idle, -std::ssize(node.leases));
}

}  // namespace

std::variant<Allocation, Refusal> Place(const ResourceTable& table, const Resources& request,
                                        std::span<const Reservation> reservations) {
  const Capacity* best = nullptr;
  NodeId best_id{};
  Obstacle nearest;
  NodeId nearest_id{};
  for (const auto& [id, node] : table.nodes()) {
    if (const std::optional<Obstacle> obstacle = FindObstacle(node, request, reservations)) {
      if (std::tie(obstacle->kind, obstacle->nearness) > std::tie(nearest.kind, nearest.nearness)) {
        nearest = *obstacle;
        nearest_id = id;
      }
    } else if (!best || Preference(node, request) > Preference(*best, request)) {
      best = &node;
      best_id = id;
    }
  }
  if (best) return Allocation{best_id, request, *best->PickGpus(request.Get(kGpu))};
  return Refusal{nearest.kind, nearest_id, std::string(nearest.resource), nearest.reserved_for};
}

}  // namespace covey::head
