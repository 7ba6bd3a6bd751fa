// The calls of the host's leases, from their origins to the processes and back.

#include "worker/runtime/call_table.h"
#include "worker/runtime/host.h"

namespace covey::worker {
namespace {

constexpr Duration kTimeToDropATask = std::chrono::milliseconds(20);

// Then its router tries another replica, or this one again.
constexpr Duration kLongestWaitForASlot = std::chrono::milliseconds(25);

}  // namespace

void Host::OnDispatch(NodeId origin, internal::PeerItem::Dispatch& dispatch) {
  HostedLease* const found = leases_.Find(LeaseId{dispatch.lease()});
  if (!found) {
    mail_.ToPeer(origin).mutable_ended()->set_lease(dispatch.lease());
    return;
  }
  HostedLease& lease = *found;
  internal::Call& call = *dispatch.mutable_call();
  const auto [place, is_new] = lease.calls.try_emplace(ObjectId::Of(call.id()));
  HostedLease::Call& hosted = place->second;
  hosted.origin = origin;
  if (!is_new) return Redispatch(hosted, call);
  hosted.order = ++lease.calls_given;
  hosted.name = call.name();
  if (origin != mail_.self()) {
    ForEachReference(call, [&](ObjectId id) { objects_.Pin(hosted.pins.emplace_back(id)); });
    for (const internal::Call::Dependency& input : call.dependencies()) {
      const ObjectId id = ObjectId::Of(input.id());
      if (input.value().has_blob() && !objects_.Find(id)) objects_.Learn(id, input.value());
    }
  }
  if (lease.constructing || lease.closed || lease.delivered >= lease.limit) {
    lease.waiting.push_back(std::move(call));
    if (!lease.is_replica()) return;
    const auto give_back = [this, id = LeaseId{dispatch.lease()}, order = hosted.order] {
      GiveBackWaiting(id, order);
    };
    lease.closed ? give_back() : timers_.After(kLongestWaitForASlot, give_back);
  } else {
    hosted.delivered = true;
    ++lease.delivered;
    Deliver(lease, call);
  }
}

void Host::DeliverWaiting(HostedLease& lease) {
  if (lease.constructing) return;
  for (; !lease.waiting.empty() && lease.delivered < lease.limit; lease.waiting.pop_front()) {
    const auto hosted = lease.calls.find(ObjectId::Of(lease.waiting.front().id()));
    if (hosted == lease.calls.end()) continue;
    if (hosted->second.orphaned) {
      RemoveCall(lease, hosted->first);
    } else {
      hosted->second.delivered = true;
      ++lease.delivered;
      Deliver(lease, lease.waiting.front());
    }
  }
}

void Host::SetLimit(LeaseId id, size_t limit) {
  HostedLease& lease = leases_.at(id);
  lease.limit = limit;
  DeliverWaiting(lease);
}

void Host::Close(LeaseId id, bool recall) {
  HostedLease& lease = leases_.at(id);
  lease.closed = true;
  GiveBackWaiting(id, lease.calls_given);
  if (recall) mail_.ToProcess(lease.process).set_recall(true);
}

void Host::GiveBackWaiting(LeaseId id, uint64_t last_order) {
  HostedLease* const lease = leases_.Find(id);
  if (!lease) return;
  google::protobuf::RepeatedPtrField<internal::Id> calls;
  for (; !lease->waiting.empty(); lease->waiting.pop_front()) {
    const internal::Id& call = lease->waiting.front().id();
    const auto hosted = lease->calls.find(ObjectId::Of(call));
    if (hosted != lease->calls.end() && hosted->second.order > last_order) break;
    *calls.Add() = call;
  }
  GiveBack(*lease, calls);
}

void Host::OnCredit(const internal::PeerItem::Credit& credit) {
  const HostedLease* lease = leases_.Find(LeaseId{credit.lease()});
  if (!lease) return;
  internal::ToReplica::Credit& passed =
      *mail_.ToProcess(lease->process).mutable_replica()->add_credits();
  *passed.mutable_call() = credit.call();
  passed.set_bytes(credit.bytes());
}

void Host::OnStarted(LeaseId id, ObjectId call) {
  HostedLease& lease = leases_.at(id);
  if (const auto found = lease.calls.find(call); found != lease.calls.end()) {
    found->second.started = true;
  }
}

// Its origin gave up on the link, and has sent it again. One run will do, unless items were lost.
void Host::Redispatch(HostedLease::Call& hosted, const internal::Call& call) {
  hosted.orphaned = call.streaming();
  if (!call.streaming()) return;
  internal::Finish& finish = *mail_.ToPeer(hosted.origin).mutable_finish();
  *finish.mutable_call() = call.id();
  *finish.add_results() =
      FailedValue(internal::Failure::ACTOR_UNAVAILABLE,
                  "items of " + call.name() + " were lost while its node could not be reached");
}

void Host::Deliver(const HostedLease& lease, internal::Call& call) {
  call.Swap(mail_.ToProcess(lease.process, BytesOf(call)).add_calls());
}

bool Host::OnCancel(const internal::PeerItem::CancelAt& item) {
  const LeaseId id{item.lease()};
  HostedLease* const found = leases_.Find(id);
  const ObjectId call = ObjectId::Of(item.cancel().object());
  if (!found || !found->calls.contains(call)) return false;
  HostedLease& lease = *found;
  lease.calls.at(call).cancelled = true;
  if (!lease.calls.at(call).delivered) {
    // An actor's may be many, so there it stays, and is skipped.
    const auto is_call = [&](const internal::Call& other) {
      return ObjectId::Of(other.id()) == call;
    };
    if (lease.is_replica()) std::erase_if(lease.waiting, is_call);
    internal::Finish finish;
    call.WriteTo(finish.mutable_call());
    *finish.add_results() = Cancellation(lease.calls.at(call).name);
    OnFinish(id, finish);
  } else if (item.cancel().force() && lease.calls.size() == 1) {
    ForceCancel(id, call);
  } else {
    internal::Cancel& cancel = *mail_.ToProcess(lease.process).add_cancels() = item.cancel();
    if (!cancel.force()) return true;
    // Only the process knows which of its tasks is running. It drops this one if that is another.
    cancel.set_only_if_waiting(true);
    timers_.After(kTimeToDropATask, [this, id, call] { ForceCancel(id, call); });
  }
  return true;
}

void Host::ForceCancel(LeaseId id, ObjectId call) {
  const HostedLease* lease = leases_.Find(id);
  if (!lease || !lease->calls.contains(call)) return;
  if (lease->Oldest()->first == call)
    return executors_.Kill(lease->process, "was killed by a forced cancel");
  timers_.After(kTimeToDropATask, [this, id, call] { ForceCancel(id, call); });
}

void Host::OnRecall(LeaseId id) {
  const HostedLease* lease = leases_.Find(id);
  if (lease && lease->hosting.has_tasks() && lease->calls.size() > 1) {
    mail_.ToProcess(lease->process).set_recall(true);
  }
}

NodeId Host::RemoveCall(HostedLease& lease, ObjectId call) {
  const auto found = lease.calls.find(call);
  if (found == lease.calls.end()) return {};
  const NodeId origin = found->second.orphaned ? NodeId{} : found->second.origin;
  for (const ObjectId pin : found->second.pins) objects_.Unpin(pin);
  if (found->second.delivered) --lease.delivered;
  lease.calls.erase(found);
  return origin;
}

// A blob stays here under `id`, and the origin is told where it is.
void Host::Export(NodeId origin, ObjectId id, internal::Value& value) {
  if (origin == mail_.self()) return;
  if (value.has_blob()) {
    if (objects_.HasCopy(id)) {
      objects_.Discard(std::exchange(value, *objects_.Find(id)));
    } else {
      objects_.Expect(id, 0);
      objects_.Set(id, value);
    }
    handover_.Give(origin, id);
  }
  handover_.Give(origin, value);
}

void Host::OnYield(LeaseId id, internal::Yield& yield) {
  const HostedLease& lease = leases_.at(id);
  const auto call = lease.calls.find(ObjectId::Of(yield.call()));
  if (call == lease.calls.end() || call->second.orphaned) {
    return objects_.Discard(yield.item());
  }
  Export(call->second.origin, ObjectId::Of(yield.item().blob().id()), *yield.mutable_item());
  yield.Swap(mail_.ToPeer(call->second.origin, BytesOf(yield.item())).mutable_yield());
}

void Host::OnFinish(LeaseId id, internal::Finish& finish) {
  HostedLease& lease = leases_.at(id);
  const ObjectId call = ObjectId::Of(finish.call());
  if (lease.constructing && call == ObjectId::Of(lease.hosting.actor().constructor().id())) {
    return OnConstructed(id, lease, finish);
  }
  if (lease.hosting.has_tasks() && lease.calls.contains(call)) {
    executors_.Find(lease.process)->last_task = lease.calls.at(call).name;
  }
  const NodeId origin = RemoveCall(lease, call);
  size_t bytes = 0;
  for (int i = 0; i < finish.results_size(); ++i) {
    internal::Value& result = *finish.mutable_results(i);
    origin == NodeId{} ? objects_.Discard(result) : Export(origin, call.Plus(i), result);
    bytes += BytesOf(result);
  }
  if (origin != NodeId{}) finish.Swap(mail_.ToPeer(origin, bytes).mutable_finish());
  DeliverWaiting(lease);
}

void Host::OnConstructed(LeaseId id, HostedLease& lease, internal::Finish& finish) {
  for (const internal::Value& result : finish.results()) objects_.Discard(result);
  if (!finish.results().empty() && finish.results(0).has_failure()) {
    lease.stillbirth = std::move(*finish.mutable_results(0));
    return executors_.Quit(lease.process, kTimeToQuit);
  }
  lease.constructing = false;
  mail_.ToHead().set_constructed(Raw(id));
  // What the constructor kept, its process holds. For a restart, the head holds it all.
  const auto files = lease.pins.begin() + lease.hosting.actor().environment().attachments_size();
  std::for_each(files, lease.pins.end(), [&](ObjectId pin) { objects_.Unpin(pin); });
  lease.pins.erase(files, lease.pins.end());
  DeliverWaiting(lease);
  if (lease.stopped) Terminate(lease);
}

void Host::OnGiveBack(LeaseId id, const internal::FromProcess::Ids& calls) {
  GiveBack(leases_.at(id), calls.ids());
}

void Host::GiveBack(HostedLease& lease,
                    const google::protobuf::RepeatedPtrField<internal::Id>& calls) {
  std::map<NodeId, internal::PeerItem::GiveBack> by_origin;
  for (const internal::Id& call : calls) {
    const NodeId origin = RemoveCall(lease, ObjectId::Of(call));
    if (origin != NodeId{}) *by_origin[origin].add_calls() = call;
  }
  for (auto& [origin, give_back] : by_origin) {
    give_back.set_is_full(lease.is_replica() && !lease.closed);
    give_back.Swap(mail_.ToPeer(origin).mutable_give_back());
  }
}

}  // namespace covey::worker
