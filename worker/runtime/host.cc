#include "worker/runtime/host.h"

#include "worker/runtime/call_table.h"
#include "worker/runtime/obituary.h"

namespace covey::worker {
namespace {

// The core kills it sooner, at the end of its lease's grace period.
constexpr Duration kLongestGrace = std::chrono::minutes(1);

// An actor that keeps dying in its constructor must not take a CPU for doing so.
constexpr uint32_t kQuickRestarts = 3;
constexpr Duration kRestartPause = std::chrono::milliseconds(500);

constexpr Duration kTimeToDropATask = std::chrono::milliseconds(20);

}  // namespace

// Starting and stopping leases.

void Host::Start(LeaseId id, internal::Hosting hosting, const internal::Grant& grant) {
  HostedLease& lease = leases_.Add(id, std::move(hosting), grant);
  if (lease.hosting.has_actor()) return StartActor(id, lease);
  mail_.Introduce(lease.hosting.tasks().caller());
  if (executors_.Find(lease.process)->pid != 0) Offer(id, lease);
}

void Host::Stop(LeaseId id, bool kill) {
  HostedLease& lease = leases_.at(id);
  lease.stopped = true;
  kill ? executors_.Kill(lease.process) : Terminate(lease);
}

void Host::StartActor(LeaseId id, HostedLease& lease) {
  internal::ToProcess::Assignment& assignment =
      *mail_.ToProcess(lease.process).mutable_assignment();
  internal::ActorSpec& spec = *lease.hosting.mutable_actor();
  *assignment.mutable_actor() = spec.constructor().id();
  assignment.set_actor_name(spec.name());
  assignment.set_handle(std::move(*spec.mutable_handle()));
  assignment.set_max_concurrency(lease.concurrency());
  assignment.set_restarts(lease.hosting.restarts());

  internal::Call constructor = spec.constructor();
  spec.mutable_constructor()->clear_arguments();
  Deliver(lease, constructor);
  lease.constructing = true;
  mail_.ToHead().set_hosts(Raw(id));
}

void Host::Offer(LeaseId id, const HostedLease& lease) {
  const internal::Hosting::Tasks& tasks = lease.hosting.tasks();
  internal::PeerItem::Offer& offer = *mail_.ToPeer(NodeId{tasks.caller().node()}).mutable_offer();
  offer.set_lease(Raw(id));
  offer.set_demand(tasks.demand());
}

void Host::OnHello(LeaseId id) {
  const HostedLease& lease = leases_.at(id);
  if (lease.hosting.has_tasks() && !lease.stopped) Offer(id, lease);
}

void Host::Terminate(HostedLease& lease) {
  if (!lease.constructing) executors_.Quit(lease.process, kLongestGrace);
}

void Host::OnDismiss(LeaseId id) {
  const HostedLease* lease = leases_.Find(id);
  if (!lease || !lease->hosting.has_tasks()) return;
  if (!executors_.CanStay(lease->process)) return executors_.Quit(lease->process, kTimeToQuit);
  executors_.Keep(lease->process);
  End(id, {});
}

void Host::OnOriginGone(NodeId origin, bool is_lost) {
  for (auto& [id, lease] : leases_) {
    if (NodeId{lease.hosting.tasks().caller().node()} == origin) executors_.Kill(lease.process);
    for (auto& [call_id, call] : lease.calls) {
      if (call.origin != origin) continue;
      call.orphaned = true;
      if (!is_lost) continue;
      internal::PeerItem::CancelAt item;
      item.set_lease(Raw(id));
      call_id.WriteTo(item.mutable_cancel()->mutable_object());
      item.mutable_cancel()->set_only_if_waiting(true);
      if (!lease.constructing) OnCancel(item);
    }
  }
}

void Host::OnExit(const Executor& executor, internal::Exit exit, const std::string& last_output) {
  HostedLease& lease = leases_.at(executor.lease);
  Obituary obituary = WriteObituary(lease, executor, std::move(exit), core_.name(), last_output);

  std::map<NodeId, internal::PeerItem::Ended> news;
  if (lease.hosting.has_actor()) {
    for (const auto& [id, call] : lease.calls) {
      if (call.orphaned) continue;
      internal::PeerItem::Ended& ended = news[call.origin];
      // One that this node failed to start goes elsewhere, and its calls with it.
      if (!obituary.exit.death().empty()) id.WriteTo(ended.add_lost());
    }
  } else if (executor.pid != 0) {
    internal::PeerItem::Ended& ended = news[NodeId{lease.hosting.tasks().caller().node()}];
    // One that was told to quit starts nothing more, and no other call had its turn.
    const auto* running = lease.Oldest();
    const bool quit = lease.stopped && obituary.exit.signal() == 0 && obituary.exit.status() == 0;
    if (running && !quit) running->first.WriteTo(ended.add_lost());
  }
  for (auto& [origin, ended] : news) {
    ended.set_lease(Raw(executor.lease));
    *ended.mutable_why() = obituary.why;
    if (core_.draining() && lease.hosting.has_tasks()) {
      ended.mutable_why()->mutable_failure()->set_kind(internal::Failure::NODE_DIED);
    }
    ended.Swap(mail_.ToPeer(origin, ended.ByteSizeLong()).mutable_ended());
  }
  End(executor.lease, std::move(obituary.exit));
}

void Host::End(LeaseId id, internal::Exit exit) {
  const HostedLease lease = leases_.Remove(id);
  if (lease.constructing && !lease.stopped && lease.hosting.restarts() >= kQuickRestarts) {
    return timers_.After(kRestartPause, [this, id, exit] { core_.OnExit(id, exit); });
  }
  core_.OnExit(id, std::move(exit));
}

void Host::Resync() {
  for (const auto& [id, lease] : leases_) {
    if (!lease.hosting.has_actor()) continue;
    mail_.ToHead().set_hosts(Raw(id));
    if (!lease.constructing) mail_.ToHead().set_constructed(Raw(id));
  }
}

// Calls.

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
  if (lease.constructing) {
    lease.early_calls.push_back(std::move(call));
  } else {
    Deliver(lease, call);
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
  if (lease.constructing) {
    // It stays among the early calls, where it is skipped.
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
  for (internal::Call& call : std::exchange(lease.early_calls, {})) {
    const auto hosted = lease.calls.find(ObjectId::Of(call.id()));
    if (hosted == lease.calls.end()) continue;
    if (hosted->second.orphaned) {
      RemoveCall(lease, hosted->first);
    } else {
      Deliver(lease, call);
    }
  }
  if (lease.stopped) Terminate(lease);
}

void Host::OnGiveBack(LeaseId id, const internal::FromProcess::Ids& calls) {
  HostedLease& lease = leases_.at(id);
  internal::PeerItem::GiveBack give_back;
  NodeId origin{};
  for (const internal::Id& call : calls.ids()) {
    const NodeId from = RemoveCall(lease, ObjectId::Of(call));
    if (from == NodeId{}) continue;
    origin = from;
    *give_back.add_calls() = call;
  }
  if (origin != NodeId{}) give_back.Swap(mail_.ToPeer(origin).mutable_give_back());
}

void Host::OnLeaving(LeaseId id) {
  HostedLease& lease = leases_.at(id);
  lease.leaving = true;
  executors_.Quit(lease.process, kLongestGrace);
}

}  // namespace covey::worker
