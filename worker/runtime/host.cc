// The host's leases, from their start to their end. Their calls are in host_calls.cc.

#include "worker/runtime/host.h"

#include "worker/runtime/obituary.h"

namespace covey::worker {
namespace {

// The core kills it sooner, at the end of its lease's grace period.
constexpr Duration kLongestGrace = std::chrono::minutes(1);

// An actor that keeps dying in its constructor must not take a CPU for doing so.
constexpr uint32_t kQuickRestarts = 3;
constexpr Duration kRestartPause = std::chrono::milliseconds(500);

}  // namespace

void Host::Start(LeaseId id, internal::Hosting hosting, const internal::Grant& grant) {
  HostedLease& lease = leases_.Add(id, std::move(hosting), grant);
  if (lease.hosting.has_actor()) return StartActor(id, lease);
  mail_.Introduce(lease.hosting.tasks().caller());
  if (executors_.Find(lease.process)->pid != 0) Offer(id, lease);
}

void Host::Stop(LeaseId id, bool kill) {
  HostedLease& lease = leases_.at(id);
  lease.stopped = true;
  if (lease.is_replica()) Close(id, false);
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
  if (lease.is_replica()) {
    *assignment.mutable_replica() = spec.replica();
    lease.limit = spec.replica().options().max_ongoing_requests();
  }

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
      // A call to an actor may be sent again, and a request never is.
      if (!is_lost && !lease.is_replica()) continue;
      internal::PeerItem::CancelAt item;
      item.set_lease(Raw(id));
      call_id.WriteTo(item.mutable_cancel()->mutable_object());
      item.mutable_cancel()->set_only_if_waiting(!lease.is_replica());
      if (call.delivered) OnCancel(item);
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
      if (obituary.exit.death().empty()) continue;
      if (call.started || !lease.is_replica()) id.WriteTo(ended.add_lost());
    }
  } else if (executor.pid != 0) {
    const NodeId caller{lease.hosting.tasks().caller().node()};
    internal::PeerItem::Ended& ended = news[caller];
    // The head is told what the caller cannot be, and so looks for another node.
    obituary.exit.set_cut_off(mail_.IsOutOfReach(caller));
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

void Host::OnLeaving(LeaseId id) {
  HostedLease& lease = leases_.at(id);
  lease.leaving = true;
  if (lease.is_replica()) Close(id, false);
  executors_.Quit(lease.process, kLongestGrace);
}

}  // namespace covey::worker
