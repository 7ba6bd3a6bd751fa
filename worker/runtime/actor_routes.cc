#include "worker/runtime/actor_routes.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

namespace covey::worker {

void ActorRoutes::Add(PendingCall& call, bool is_back) {
  const ObjectId id = ObjectId::Of(call.call->actor());
  const auto [place, is_new] = routes_.try_emplace(id);
  if (is_new) id.WriteTo(mail_.ToHead().mutable_watch_actor());
  CallList& line = place->second.lines[call.caller];
  if (line.empty() || is_back) {
    place->second.changed.insert(call.caller);
    changed_.insert(id);
  }
  is_back ? line.Insert(call) : line.PushBack(call);
}

void ActorRoutes::OnChanged(const PendingCall& call) {
  const ObjectId id = ObjectId::Of(call.call->actor());
  if (call.lease == LeaseId{}) routes_.at(id).changed.insert(call.caller);
  if (call.lease == LeaseId{} || call.list->size() == 1) changed_.insert(id);
}

void ActorRoutes::OnActor(const internal::FromHead::Actor& actor) {
  const auto found = routes_.find(ObjectId::Of(actor.id()));
  if (found == routes_.end()) return;
  found->second.actor = actor;
  if (actor.has_host()) mail_.Introduce(actor.host());
  for (const auto& [caller, line] : found->second.lines) found->second.changed.insert(caller);
  changed_.insert(found->first);
}

void ActorRoutes::OnLeaseEnded(const internal::PeerItem::Ended& ended) {
  const auto found = by_lease_.find(LeaseId{ended.lease()});
  if (found == by_lease_.end()) return;
  Route& route = routes_.at(found->second);
  route.ended_lease = route.lease;
  if (!route.loss) route.loss = ended;
  changed_.insert(found->second);
}

void ActorRoutes::OnHostGone(NodeId host, const internal::Value& why, bool is_lost) {
  for (auto& [id, route] : routes_) {
    if (route.host != host || route.lease == LeaseId{}) continue;
    if (is_lost) route.ended_lease = route.lease;
    if (route.loss) continue;
    // With no lease in it, a loss is of every call that was sent.
    *route.loss.emplace().mutable_why() = why;
    changed_.insert(id);
  }
}

void ActorRoutes::Forget(ObjectId id) {
  if (const auto route = routes_.extract(id)) {
    by_lease_.erase(route.mapped().lease);
    changed_.erase(id);
  }
}

void ActorRoutes::Flush() {
  while (!changed_.empty()) {
    const ObjectId id = *changed_.begin();
    Advance(id, routes_.at(id));
    changed_.erase(id);
  }
}

void ActorRoutes::Advance(ObjectId id, Route& route) {
  if (route.loss) SettleLoss(route);
  if (const LeaseId latest{route.actor.lease()}; latest != route.lease) {
    if (!route.sent.empty()) return;
    by_lease_.erase(std::exchange(route.lease, latest));
    route.host = NodeId{route.actor.host().node()};
    if (latest != LeaseId{}) by_lease_[latest] = id;
  }
  const bool open = route.lease != LeaseId{} && route.lease != route.ended_lease;
  if (!open && !route.actor.has_death()) return;
  for (const ProcessId caller : route.changed) {
    const auto line = route.lines.find(caller);
    if (line == route.lines.end()) continue;
    AdvanceLine(route, line->second);
    if (line->second.empty()) route.lines.erase(line);
  }
  route.changed.clear();
}

void ActorRoutes::AdvanceLine(Route& route, CallList& line) {
  while (!line.empty()) {
    PendingCall& call = line.front();
    if (route.actor.has_death()) {
      FailCall(call, route.actor.death());
    } else if (call.missing > 0) {
      return;
    } else {
      route.sent.PushBack(call);
      calls_.Send(call, route.lease, route.host);
    }
  }
}

void ActorRoutes::SettleLoss(Route& route) {
  const internal::PeerItem::Ended loss = *std::exchange(route.loss, std::nullopt);
  absl::flat_hash_set<uint64_t> lost;
  for (const internal::Id& id : loss.lost()) lost.insert(id.serial());
  while (!route.sent.empty()) {
    PendingCall& call = route.sent.back();
    CallTable::TakeBack(call);
    const bool arrived = loss.lease() == 0 || lost.contains(call.serial());
    if (arrived ? call.TakeRetry() : !call.cancelled) {
      Add(call, true);
    } else if (arrived) {
      FailCall(call, route.actor.has_death() ? route.actor.death() : loss.why());
    } else {
      calls_.Fail(call, Cancellation(call.call->name()));
    }
  }
}

void ActorRoutes::FailCall(PendingCall& call, internal::Value why) {
  why.mutable_failure()->set_message(
      absl::StrCat("the call to ", call.call->name(), " failed: ", why.failure().message()));
  calls_.Fail(call, std::move(why));
}

void ActorRoutes::Resync() {
  absl::btree_set<ObjectId> ids;
  for (const auto& [id, route] : routes_) {
    if (!route.actor.has_death()) ids.insert(id);
  }
  for (const ObjectId id : ids) id.WriteTo(mail_.ToHead().mutable_watch_actor());
}

}  // namespace covey::worker
