#include "head/cluster/cluster.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"

namespace covey::head {
namespace {

using namespace std::chrono_literals;

// Most waits, and most resumed lenders, are over sooner, and so cost no lease.
constexpr Duration kReviewDelay = 50ms;

// In one message: thousands of actors with their arguments would be too much for a link.
constexpr size_t kBytesOfStarts = 1 << 20;

// A century, which can be added to any Instant.
constexpr int64_t kLongestLifeMs = std::chrono::milliseconds(std::chrono::years(100)).count();

}  // namespace

Cluster::Cluster(const ClusterOptions& options, Instant now, Effects& effects)
    : shell_time_(now),
      members_(options.node_timeout, options.nodes, options.last_node_number, options.incarnation,
               now, effects),
      last_lease_(options.incarnation / 2),
      ticked_(now),
      members_ticked_(now - members_.TickInterval()) {
  table_.SetTime(now);
  for (const auto& [id, node] : members_.nodes()) Refresh(node);
}

void Cluster::SetSupplier(Supplier& supplier) {
  supplier_ = &supplier;
  scheduler_.SetSupplier(supplier);
}

// Events.

void Cluster::SetTime(Instant now) {
  // The shell calls at least once a tick, so a much longer gap is time that the head did not run.
  const Duration gap = now - std::exchange(shell_time_, now);
  table_.SetTime(table_.now() + std::min(gap, 2 * members_.TickInterval()));
}

absl::Status Cluster::OnMessage(LinkId link, const internal::WorkerMessage& message) {
  COVEY_ASSIGN_OR_RETURN(Node* const node, members_.Receive(link, message, now()));
  if (!node) return absl::OkStatus();
  absl::Status status;
  for (const internal::Parcel& parcel : message.parcels()) {
    if (node->stream.Accept(parcel))
      status.Update(listener_->OnPayload(node->id(), parcel.payload()));
  }
  if (node->stream.HasParcels()) outboxes_[node->id()];
  for (const internal::LeaseReport& report : message.reports()) OnReport(*node, report);
  if (message.has_heartbeat()) Reconcile(*node, message.heartbeat());
  Refresh(*node);
  Settle();
  return status;
}

void Cluster::OnLinkClosed(LinkId link) {
  Node* const node = members_.OnLinkClosed(link);
  if (!node) return;
  // While a node that drains has work, a closed link may only have broken, and to give the node up
  // would have that work killed in its grace period.
  const Pool* pool = table_.FindNode(node->id());
  const auto runs = [&](LeaseId lease) { return FindRun(lease, node->id()) != nullptr; };
  if (node->draining && (!pool || std::ranges::none_of(table_.LeasesOn(*pool), runs))) {
    members_.Lose(*node, "it has shut down");
  }
  Refresh(*node);
}

void Cluster::OnProbed(NodeId id, bool accepted) {
  if (const Node* node = members_.OnProbed(id, accepted)) Refresh(*node);
}

void Cluster::Tick() {
  ticked_ = now();
  scheduler_.MarkChanged();
  if (now() - members_ticked_ < members_.TickInterval()) return;
  members_ticked_ = now();
  for (const Node* node : members_.Tick(now())) Refresh(*node);
  for (const auto& [id, node] : members_.nodes()) {
    if (node.stream.HasParcels()) outboxes_[id];
  }
  listener_->OnTick();
}

Duration Cluster::TickInterval() const {
  const Instant next = std::min(members_ticked_ + members_.TickInterval(), next_review_);
  return std::clamp<Duration>(next - ticked_, 1ms, longest_tick_.value_or(Duration::max()));
}

absl::StatusOr<NodeId> Cluster::Drain(const std::string& name) {
  COVEY_ASSIGN_OR_RETURN(Node* const node, members_.FindNamed(name));
  if (node->record.info().for_driver()) {
    return absl::FailedPreconditionError(absl::StrCat(
        node->name(), " serves a driver and runs nothing; it leaves when that program ends"));
  }
  Drain(node->id());
  return node->id();
}

void Cluster::Drain(NodeId id) {
  Node& node = *members_.Find(id);
  // One that is lost drains if it returns.
  node.told_to_drain = true;
  if (node.lost_reason) return;
  outboxes_[id];
  Refresh(node);
}

void Cluster::LoseAllNodes() {
  for (const auto& [id, node] : members_.nodes()) {
    if (node.lost_reason) continue;
    members_.Lose(*members_.Find(id), "the cluster has ended");
    Refresh(node);
  }
}

Cluster::Run* Cluster::FindRun(LeaseId lease, NodeId node) {
  const Lease* found = table_.FindLease(lease);
  return found && found->allocation.node == node && !found->is_bundle ? &runs_.at(lease) : nullptr;
}

void Cluster::OnReport(Node& node, const internal::LeaseReport& report) {
  const LeaseId lease{report.lease()};
  Run* run = FindRun(lease, node.id());
  if (run && report.sequence() > run->next_sequence) {
    if (!report.oldest()) return;  // The worker will send what is missing again.
    // With part of its output gone, its result cannot be trusted.
    Lose(lease, "the head lost part of its output");
    node.has_superseded_work = true;
    outboxes_[node.id()].orders.insert(lease);
    run = nullptr;
  }
  uint64_t& acknowledged = outboxes_[node.id()].acks[lease];
  acknowledged = std::max(acknowledged, report.sequence() + 1);
  if (!run || report.sequence() < run->next_sequence) return;

  ++run->next_sequence;
  if (!report.has_exit()) return scheduler_.Find(run->tenant)->OnReport(lease, report);
  // The heartbeat that says so may be lost, and each new lease would come back at once.
  if (report.exit().cause() == internal::Exit::DRAINED) node.draining = true;
  if (report.exit().cause() == internal::Exit::NODE_FAULT) {
    members_.Quarantine(node, report.exit().error(), now());
  } else {
    node.faults_in_a_row = 0;
  }
  Release(lease, [&](Tenant& tenant) { tenant.OnReport(lease, report); });
}

void Cluster::Reconcile(Node& node, const internal::Heartbeat& heartbeat) {
  node.draining = heartbeat.draining();
  if (node.told_to_drain && !node.draining) outboxes_[node.id()];
  node.memory_shortage = heartbeat.memory_shortage();
  node.stored_bytes = heartbeat.stored_bytes();
  if (heartbeat.has_milliseconds_left()) {
    const int64_t left = std::clamp<int64_t>(heartbeat.milliseconds_left(), 0, kLongestLifeMs);
    node.end = now() + std::chrono::milliseconds(left);
  }
  node.has_superseded_work = false;
  absl::flat_hash_set<uint64_t> known(heartbeat.ended().begin(), heartbeat.ended().end());
  for (const uint64_t id : heartbeat.running()) {
    known.insert(id);
    const Run* run = FindRun(LeaseId{id}, node.id());
    if (!run) node.has_superseded_work = true;
    if (!run || run->order != Run::Order::kStart) outboxes_[node.id()].orders.insert(LeaseId{id});
  }

  for (const uint64_t id : heartbeat.waiting()) outboxes_[node.id()].directives.insert(LeaseId{id});

  const Pool* pool = table_.FindNode(node.id());
  if (!pool) return;
  table_.SetEnd(node.id(), node.end);
  for (const LeaseId lease : table_.LeasesOn(*pool)) {
    if (known.contains(Raw(lease)) || table_.FindBundle(lease)) continue;
    if (const Run& run = runs_.at(lease); !run.may_start_again) {
      Lose(lease, "the head restarted and did not find it");
    } else if (run.next_sequence == 0) {
      outboxes_[node.id()].orders.insert(lease);
    } else {
      // It ran, and the worker forgot it on an acknowledgement whose write a power cut undid.
      Lose(lease, "the head lost its result");
    }
  }
}

void Cluster::Refresh(const Node& node) {
  if (node.lost_reason) return OnNodeLost(node);
  if (node.record.info().for_driver()) return;
  const Pool* pool = table_.FindNode(node.id());
  std::string closed_reason = node.ClosedReason();
  if (pool ? closed_reason == pool->closed_reason : node.has_superseded_work) return;
  if (!pool) {
    table_.AddNode(node.id(), node.name(), Resources::FromProto(node.record.info().total()));
    table_.SetEnd(node.id(), node.end);
  } else if (const bool leaves = node.draining || node.told_to_drain;
             leaves || !node.memory_shortage.empty()) {
    reclaimer_.Vacate(*pool);
    if (leaves) StopReservers(*pool);
    TellReclaimed();
  }
  table_.SetClosed(node.id(), std::move(closed_reason));
  if (supplier_) supplier_->OnNodeChanged(node.id());
  scheduler_.MarkChanged();
}

// A trial whose children are about to end gets the time to save, as those on the node itself do.
void Cluster::StopReservers(const Pool& node) {
  for (const LeaseId id : node.leases) {
    const Lease& bundle = *table_.FindLease(id);
    if (!bundle.is_bundle || bundle.tenure != Tenure::kToItsEnd) continue;
    for (const LeaseId beside : tree_.Find(bundle.owner)->leases) {
      if (!table_.FindLease(beside)->is_bundle) Stop(beside, false);
    }
  }
}

void Cluster::OnNodeLost(const Node& node) {
  const std::string why = absl::StrCat(node.name(), " was lost: ", *node.lost_reason);
  listener_->OnNodeLost(node.id(), why);
  if (supplier_) supplier_->OnNodeChanged(node.id());
  if (const Pool* pool = table_.FindNode(node.id())) {
    for (const LeaseId lease : table_.LeasesOn(*pool)) Lose(lease, why);
    table_.RemoveNode(node.id());
    scheduler_.MarkChanged();
  }
  Settle();
}

// Owners and leases.

OwnerId Cluster::AddTenant(Tenant& tenant, OwnerId parent, OwnerName name, Request request,
                           OwnerId account) {
  const OwnerId owner = tree_.Add(parent, std::move(name));
  scheduler_.Add(owner, tenant, account == OwnerId{} ? owner : account, std::move(request));
  return owner;
}

void Cluster::RemoveTenant(OwnerId owner) {
  scheduler_.Remove(owner);
  EndOwner(owner, true);
}

void Cluster::EndOwner(OwnerId owner, bool force, std::string how) {
  if (!tree_.Find(owner)) return;
  Ending ending = {owner, tree_.Label(owner), std::move(how)};
  OwnershipTree::Ended ended = tree_.End(owner, force);
  for (const LeaseId lease : ended.leases) Stop(lease, force);
  std::erase_if(ended.owners, [&](OwnerId id) { return !scheduler_.Bar(id); });
  if (!ended.owners.empty()) endings_.emplace_back(std::move(ending), std::move(ended.owners));
  scheduler_.MarkChanged();
}

void Cluster::Stop(LeaseId lease, bool force) {
  Run::Order& order = runs_.at(lease).order;
  order = std::max(order, force ? Run::Order::kKill : Run::Order::kTerminate);
  if (const Pool* bundle = table_.FindBundle(lease)) {
    for (const LeaseId inside : bundle->leases) Stop(inside, true);
    if (bundle->leases.empty()) vacant_bundles_.insert(lease);
  } else {
    outboxes_[table_.FindLease(lease)->allocation.node].orders.insert(lease);
  }
}

void Cluster::Settle() {
  while (!endings_.empty() || !vacant_bundles_.empty()) {
    if (endings_.empty()) {
      Lose(*vacant_bundles_.begin(), "it was given up");
      continue;
    }
    const auto [ending, tenants] = std::move(endings_.front());
    endings_.pop_front();
    for (const OwnerId id : tenants) {
      if (Tenant* tenant = scheduler_.Find(id)) tenant->OnEnded(ending);
    }
  }
}

void Cluster::Direct(LeaseId lease, internal::Directive directive) {
  runs_.at(lease).directive = std::move(directive);
  outboxes_[table_.FindLease(lease)->allocation.node].directives.insert(lease);
}

void Cluster::Lend(NodeId node, LeaseId lease, bool lent) {
  if (!FindRun(lease, node)) return;
  table_.SetLent(lease, lent);
  scheduler_.MarkChanged();
}

bool Cluster::Restore(OwnerId tenant, LeaseId lease, Allocation allocation, Tenant::Work work,
                      uint64_t reports) {
  Lease restored = MakeLease(tenant, work, std::move(allocation));
  if (runs_.contains(lease) || !table_.Admits(restored)) {
    if (work.owner != tenant) EndOwner(work.owner, true);
    return false;
  }
  Grant(tenant, lease, std::move(restored), std::move(work.launch).value_or(internal::Launch()));
  Run& run = runs_.at(lease);
  run.next_sequence = reports;
  // An actor reports nothing but its end, which a power cut may have taken. Its callers know each
  // life by its lease, so a second start under the same one would never get their calls.
  run.may_start_again = scheduler_.RequestOf(tenant).tenure != Tenure::kLasting;
  return true;
}

Lease Cluster::MakeLease(OwnerId tenant, const Tenant::Work& work, Allocation allocation) const {
  const Request& request = scheduler_.RequestOf(tenant);
  return {work.owner,     std::move(allocation), request.depth,
          request.tenure, !work.launch,          request.is_command};
}

void Cluster::Grant(OwnerId tenant, LeaseId id, Lease lease, internal::Launch launch) {
  tree_.AddLease(lease.owner, id);
  scheduler_.Charge(tenant, lease.allocation);
  if (lease.tenure == Tenure::kUntilReclaimed) reclaimer_.Add(id, tenant);
  table_.Grant(id, std::move(lease));
  runs_.emplace(id, Run{tenant, std::move(launch)});
}

void Cluster::Release(LeaseId id, absl::FunctionRef<void(Tenant&)> tell) {
  const Lease& lease = *table_.FindLease(id);
  const OwnerId owner = lease.owner;
  const LeaseId bundle = lease.allocation.bundle;
  const OwnerId tenant = runs_.extract(id).mapped().tenant;
  if (!reclaimer_.Remove(id)) scheduler_.Discharge(tenant, lease.allocation);
  table_.Release(id);
  tree_.RemoveLease(owner, id);
  vacant_bundles_.erase(id);
  if (bundle != LeaseId{} && IsStopping(bundle) && table_.FindBundle(bundle)->leases.empty()) {
    vacant_bundles_.insert(bundle);
  }
  scheduler_.Reconsider(tenant);
  tell(*scheduler_.Find(tenant));
  if (owner != tenant) EndOwner(owner, true);
}

void Cluster::Lose(LeaseId lease, const std::string& why) {
  Release(lease, [&](Tenant& tenant) { tenant.OnLost(lease, why); });
}

// Scheduling.

bool Cluster::Schedule() {
  Settle();
  if (!scheduler_.HasChanges()) return false;
  RunRound();
  Settle();
  return true;
}

void Cluster::RunRound() {
  const auto grant = [&](OwnerId tenant, std::vector<Allocation> allocations) {
    for (Allocation& allocation : allocations) {
      const LeaseId id{++last_lease_};
      Tenant::Work work = scheduler_.Find(tenant)->OnGranted(
          id, allocation, table_.FindNode(allocation.node)->name);
      Lease lease = MakeLease(tenant, work, std::move(allocation));
      if (!lease.is_bundle) outboxes_[lease.allocation.node].orders.insert(id);
      Grant(tenant, id, std::move(lease), std::move(work.launch).value_or(internal::Launch()));
    }
  };
  const std::vector<Scheduler::Refused> refusals = scheduler_.Round(grant);

  if (next_review_ <= now()) {
    next_review_ = kNever;
    if (!reclaimer_.empty()) reclaimer_.Review();
    TellReclaimed();
  }
  const bool hungry = !scheduler_.hungry().empty();
  if ((hungry && table_.has_lenders()) ||
      (!reclaimer_.empty() && (hungry || !table_.Oversubscribed().empty()))) {
    next_review_ = std::min(next_review_, now() + kReviewDelay);
  }

  for (const Scheduler::Refused& refused : refusals) {
    Tenant* tenant = scheduler_.Find(refused.tenant);
    if (!tenant || !tree_.IsAlive(refused.tenant) || tenant->Wants() == 0) continue;
    tenant->OnRefused(refused.refusal, refused.waited);
    if (tenant->Wants() == 0) Reconsider(refused.tenant);
  }
}

void Cluster::TellReclaimed() {
  for (const auto& [lease, tenant] : reclaimer_.TakeReclaimed()) {
    scheduler_.Find(tenant)->OnReclaimed(lease);
  }
}

// What workers are told.

void Cluster::Push(NodeId node, std::string payload) {
  members_.Find(node)->stream.Push(std::move(payload));
  outboxes_[node];
}

void Cluster::Flush() {
  for (const auto& [id, outbox] : std::exchange(outboxes_, {})) {
    if (Node* node = members_.Find(id)) Send(*node, outbox);
  }
}

void Cluster::Send(Node& node, const Outbox& outbox) {
  internal::HeadMessage message;
  size_t bytes = 0;
  for (const LeaseId lease : outbox.orders) {
    if (bytes >= kBytesOfStarts) {
      members_.Send(node, std::exchange(message, {}));
      bytes = 0;
    }
    const Run* run = FindRun(lease, node.id());
    if (run && run->order == Run::Order::kStart) {
      internal::StartLease& start = *message.add_starts();
      start.set_lease(Raw(lease));
      *start.mutable_grant() = table_.FindLease(lease)->allocation.ToGrant();
      *start.mutable_launch() = run->launch;
      bytes += start.ByteSizeLong();
    } else {
      internal::StopLease& stop = *message.add_stops();
      stop.set_lease(Raw(lease));
      stop.set_force(!run || run->order == Run::Order::kKill);
    }
  }
  for (const auto& [lease, next_sequence] : outbox.acks) {
    internal::Ack& ack = *message.add_acks();
    ack.set_lease(Raw(lease));
    ack.set_next_sequence(next_sequence);
  }
  for (const LeaseId lease : outbox.directives) {
    const Run* run = FindRun(lease, node.id());
    if (run && run->directive) (*message.mutable_directives())[Raw(lease)] = *run->directive;
  }
  members_.Send(node, std::move(message));
}

void Cluster::CheckInvariants() const {
  members_.CheckInvariants();
  table_.CheckInvariants();
  tree_.CheckInvariants();
  scheduler_.CheckInvariants();
  COVEY_CHECK(runs_.size() == table_.lease_count());
  COVEY_CHECK(runs_.size() == tree_.LeasesBelow(kRootOwner).size());
  for (const auto& [id, run] : runs_) {
    const Lease& lease = *table_.FindLease(id);
    const Owner& owner = *tree_.Find(lease.owner);
    const LeaseId bundle = lease.allocation.bundle;
    COVEY_CHECK(owner.leases.contains(id) && scheduler_.Find(run.tenant));
    const bool must_stop = owner.ending || (bundle != LeaseId{} && IsStopping(bundle));
    COVEY_CHECK(IsStopping(id) || !must_stop);
  }
  for (const auto& [id, pool] : table_.nodes()) {
    const Node& node = members_.nodes().at(id);
    COVEY_CHECK(!node.lost_reason && node.ClosedReason() == pool.closed_reason);
  }
}

}  // namespace covey::head
