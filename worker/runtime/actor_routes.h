#pragma once

#include <map>
#include <optional>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "worker/runtime/call_table.h"

namespace covey::worker {

// Calls to actors, and where each actor lives. One process's calls to one actor are sent in the
// order in which it made them, so one that lacks a dependency holds back the rest.
class ActorRoutes {
 public:
  ActorRoutes(CallTable& calls, Mail& mail) : calls_(calls), mail_(mail) {}

  // With `is_back` it was sent before, and takes its old place.
  void Add(PendingCall& call, bool is_back = false);

  // The call has got its dependencies, or is about to leave.
  void OnChanged(const PendingCall& call);

  void OnActor(const internal::FromHead::Actor& actor);

  // The actor's process is gone. Calls that it had run again if they may, and else fail.
  void OnLeaseEnded(const internal::PeerItem::Ended& ended);

  // The same for each actor on a node that is lost, or only out of reach.
  void OnHostGone(NodeId host, const internal::Value& why, bool is_lost);

  // Nothing here holds the object any more.
  void Forget(ObjectId id);

  void Flush();
  void Resync();

 private:
  struct Route {
    std::map<ProcessId, CallList> lines;

    // Lines whose first call may be ready.
    absl::btree_set<ProcessId> changed;

    // The head's last word.
    internal::FromHead::Actor actor;

    // Where `sent` went. It changes only while that is empty, so no result is lost to a faster
    // message from the head.
    LeaseId lease{};
    NodeId host{};
    CallList sent;

    LeaseId ended_lease{};

    // Dealt with at the next Flush, by when the head may have given a better reason.
    std::optional<internal::PeerItem::Ended> loss;
  };

  void Advance(ObjectId id, Route& route);
  void SettleLoss(Route& route);
  void AdvanceLine(Route& route, CallList& line);
  void FailCall(PendingCall& call, internal::Value why);

  CallTable& calls_;
  Mail& mail_;
  absl::node_hash_map<ObjectId, Route> routes_;
  absl::flat_hash_map<LeaseId, ObjectId> by_lease_;
  absl::btree_set<ObjectId> changed_;
};

}  // namespace covey::worker
