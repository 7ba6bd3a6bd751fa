// Where a request goes, or why it cannot go anywhere.

#pragma once

#include <span>
#include <string>
#include <variant>

#include "head/cluster/resource_table.h"

namespace covey::head {

// However little they ask for: each is a process tree, and a slip such as 512 bytes for 512 MiB
// must not start millions.
inline constexpr size_t kMostLeasesOnANode = 4096;

// A request that waits and has the right of way. On each node that is large enough for it, nothing
// else may take a resource that it lacks there, so small requests cannot starve a large one.
struct Reservation {
  OwnerId owner{};
  Resources request;
};

// What stands in the way on the node that comes nearest to giving a request.
struct Refusal {
  // From the farthest to the nearest.
  enum class Kind { kNoNodes, kTooLarge, kClosed, kCrowded, kBusy, kReserved };

  Kind kind = Kind::kNoNodes;
  NodeId node{};

  // For kTooLarge, kBusy and kReserved.
  std::string resource;

  // For kReserved.
  OwnerId reserved_for{};

  // Whether waiting for the present nodes is of no use.
  bool needs_another_node() const { return kind <= Kind::kTooLarge; }
};

// Prefers a node without GPUs for a request that needs none, then the one whose CPUs are least
// busy.
std::variant<Allocation, Refusal> Place(const ResourceTable& table, const Resources& request,
                                        std::span<const Reservation> reservations);

}  // namespace covey::head
