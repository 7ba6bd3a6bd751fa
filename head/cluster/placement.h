// Where a request goes, or why it cannot go anywhere.

#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "head/cluster/resource_table.h"
#include "head/cluster/supplier.h"

namespace covey::head {

// However little they ask for: each is a process tree, and a slip such as 512 bytes for 512 MiB
// must not start millions.
inline constexpr size_t kMostLeasesOnANode = 4096;

// A request that waits and has the right of way, so that small requests cannot starve a large one.
// In each pool where waiting can bring it what it lacks, nothing else may take that.
struct Reservation {
  OwnerId owner{};
  Resources amounts;
  Scope scope;

  // It is one node's part of a request for bundles, so what it does not lack is kept for it too.
  bool whole = false;
};

// What stands in the way in the pool that comes nearest to giving a request.
struct Refusal {
  // From the farthest to the nearest.
  enum class Kind { kNoNodes, kTooLarge, kExpiring, kClosed, kCrowded, kBusy, kLent, kReserved };

  Kind kind = Kind::kNoNodes;
  NodeId node{};
  LeaseId bundle{};

  // For kTooLarge and from kBusy on.
  std::string resource;

  // For kReserved.
  OwnerId reserved_for{};

  // The scheduler sets it if another node is needed.
  Outlook outlook = Outlook::kUnknown;

  // Whether waiting for the present nodes is of no use.
  bool needs_another_node() const { return kind <= Kind::kExpiring; }

  // Whether a request that needs another node is to fail. Duration::max() is no timeout at all.
  bool IsFinal(Duration waited, Duration timeout) const {
    if (outlook == Outlook::kHopeless) return timeout != Duration::max();
    return !IsWorthWaiting(outlook) && waited >= timeout;
  }
};

// One allocation for each of the request's bundles, or its only one.
using Placement = std::variant<std::vector<Allocation>, Refusal>;

// Prefers what is reserved for the request, then the node that it is near, then one without GPUs if
// it needs none, then the one whose CPUs are least busy.
Placement Place(const ResourceTable& table, const Request& request,
                std::span<const Reservation> reservations);

// Only where work that is less deep has lent CPUs that lie idle. No reservation binds those: the
// lender may be waiting for this request, and whoever reserved for the lender.
std::optional<Allocation> PlaceOnLoan(const ResourceTable& table, const Request& request);

// What a request that is refused keeps from those behind it.
std::vector<Reservation> Reserve(const ResourceTable& table, const Request& request, OwnerId owner);

}  // namespace covey::head
