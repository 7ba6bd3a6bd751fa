#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "common/clock.h"
#include "common/ids.h"
#include "common/resources.h"

namespace covey::head {

// How long a lease lasts, which tells what those who wait for its resources can hope for.
enum class Tenure {
  // A trial's: it ends by itself.
  kToItsEnd,
  // One for tasks: it ends soon after the head asks.
  kUntilReclaimed,
  // An actor's or a placement group's: it may never end.
  kLasting,
};

// Where a request may go.
struct Scope {
  bool needs_cpu_node = false;

  // Only this node; or with `soft` any, if this one is gone or too small.
  NodeId node{};
  bool soft = false;

  // Only into this owner's bundles: the one with this index, or with -1 any.
  OwnerId group{};
  int bundle = -1;

  // This owner's bundles come before the nodes.
  OwnerId reserve{};

  // Not to these nodes, unless no other could ever hold it.
  std::vector<NodeId> shunned;

  // A trial's timeout: only to a node that has at least this long until it drains.
  Duration duration{};

  bool operator==(const Scope&) const = default;
};

// What a tenant asks for, each time that it asks.
struct Request {
  enum class Strategy { kPack, kSpread, kStrictPack, kStrictSpread };

  Resources amounts;

  // With these it asks for a lease for each, all together or none, and `amounts` is their sum. Such
  // leases run nothing: other requests are placed in them.
  std::vector<Resources> bundles;

  // The first of `bundles` is an ordinary lease all the same.
  bool runs_in_first_bundle = false;

  // Its process is a command, which never blocks in a way that lends its CPUs.
  bool is_command = false;

  // Without bundles, only kSpread means anything: go where the fewest processes are.
  Strategy strategy = Strategy::kPack;

  Scope scope;

  // Preferred if it has room.
  NodeId near{};

  // As in Origin.
  uint32_t depth = 0;

  Tenure tenure = Tenure::kToItsEnd;

  bool operator==(const Request&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Request& request) {
    for (const Resources& bundle : request.bundles) {
      hash = Hash::combine(std::move(hash), bundle.entries());
    }
    return Hash::combine(std::move(hash), request.amounts.entries(), request.scope.node,
                         request.scope.group, request.scope.bundle, request.scope.reserve,
                         request.near, request.depth);
  }
};

}  // namespace covey::head
