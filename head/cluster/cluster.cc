#include "head/cluster/cluster.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "head/cluster/explain.h"
#include "head/cluster/fair_share.h"

namespace covey::head {

Cluster::Cluster(const ClusterOptions& options, Instant now, Effects& effects)
    : now_(now),
      shell_time_(now),
      members_(options.node_timeout, options.nodes, options.last_node_number, now, effects),
      last_lease_(options.incarnation / 2) {
  for (const auto& [id, node] : members_.nodes()) Refresh(node);
}

void Cluster::SetTime(Instant now) {
  // The shell calls at least once a tick, so a much longer gap is time that the head did not run.
  now_ += std::min(now - std::exchange(shell_time_, now), 2 * TickInterval());
}

absl::Status Cluster::OnMessage(LinkId link, const internal::WorkerMessage& message) {
  COVEY_ASSIGN_OR_RETURN(Node* const node, members_.Receive(link, message, now_));
  if (!node) return absl::OkStatus();
  for (const internal::LeaseReport& report : message.reports()) OnReport(*node, report);
  if (message.has_heartbeat()) Reconcile(*node, message.heartbeat());
  Refresh(*node);
  return absl::OkStatus();
}

void Cluster::OnLinkClosed(LinkId link) {
  if (const Node* node = members_.OnLinkClosed(link)) Refresh(*node);
}

void Cluster::OnProbed(NodeId id, bool accepted) {
  if (const Node* node = members_.OnProbed(id, accepted)) Refresh(*node);
}

void Cluster::Tick() {
  for (const Node* node : members_.Tick(now_)) Refresh(*node);
  needs_scheduling_ = true;
}

void Cluster::LoseAllNodes() {
  for (const auto& [id, node] : members_.nodes()) {
    if (!node.lost_reason) members_.Lose(*members_.Find(id), "the cluster has ended");
    Refresh(node);
  }
}

Cluster::Run* Cluster::FindRun(LeaseId lease, const Node& node) {
  const Lease* found = table_.FindLease(lease);
  return found && found->allocation.node == node.id() ? &runs_.at(lease) : nullptr;
}

void Cluster::OnReport(Node& node, const internal::LeaseReport& report) {
  const LeaseId lease{report.lease()};
  Outbox& outbox = outboxes_[node.id()];
  Run* run = FindRun(lease, node);
  if (run && report.sequence() > run->next_sequence) {
    if (!report.oldest()) return;  // The worker will send what is missing again.
    // With part of its output gone, its result cannot be trusted.
    Release(lease).OnLost(lease, "the head lost part of its output");
    node.has_superseded_work = true;
    outbox.orders.insert(lease);
    run = nullptr;
  }
  outbox.acks[lease] = std::max(outbox.acks[lease], report.sequence() + 1);
  if (!run || report.sequence() < run->next_sequence) return;

  ++run->next_sequence;
  if (!report.has_exit()) return run->tenant->OnReport(lease, report);
  if (report.exit().cause() == internal::Exit::NODE_FAULT) {
    members_.Quarantine(node, report.exit().error(), now_);
  } else {
    node.faults_in_a_row = 0;
  }
  Release(lease).OnReport(lease, report);
}

void Cluster::Reconcile(Node& node, const internal::Heartbeat& heartbeat) {
  node.draining = heartbeat.draining();
  node.has_superseded_work = false;
  absl::flat_hash_set<uint64_t> known(heartbeat.ended().begin(), heartbeat.ended().end());
  for (const uint64_t id : heartbeat.running()) {
    known.insert(id);
    const Run* run = FindRun(LeaseId{id}, node);
    if (!run) node.has_superseded_work = true;
    if (!run || run->order != Run::Order::kStart) outboxes_[node.id()].orders.insert(LeaseId{id});
  }

  const Capacity* capacity = table_.FindNode(node.id());
  if (!capacity) return;
  for (const LeaseId lease : std::vector(capacity->leases.begin(), capacity->leases.end())) {
    if (known.contains(Raw(lease))) continue;
    if (runs_.at(lease).next_sequence == 0) {
      outboxes_[node.id()].orders.insert(lease);
    } else {
      // It ran, and the worker forgot it on an acknowledgement whose write a power cut undid.
      Release(lease).OnLost(lease, "the head lost its result");
    }
  }
}

void Cluster::Refresh(const Node& node) {
  const Capacity* capacity = table_.FindNode(node.id());
  if (node.lost_reason) {
    if (!capacity) return;
    const std::string why = absl::StrCat(node.name(), " was lost: ", *node.lost_reason);
    while (!capacity->leases.empty()) {
      const LeaseId lease = *capacity->leases.begin();
      Release(lease).OnLost(lease, why);
    }
    table_.RemoveNode(node.id());
  } else {
    std::string closed_reason = node.ClosedReason();
    if (capacity ? closed_reason == capacity->closed_reason : node.has_superseded_work) return;
    if (!capacity) {
      table_.AddNode(node.id(), node.name(), Resources::FromProto(node.record.info().total()));
    }
    table_.SetClosed(node.id(), std::move(closed_reason));
  }
  needs_scheduling_ = true;
}

OwnerId Cluster::AddTenant(Tenant& tenant, std::string kind, std::string name) {
  const OwnerId owner = tree_.Add(kRootOwner, std::move(kind), std::move(name));
  tenants_.emplace(owner, TenantState{&tenant});
  needs_scheduling_ = true;
  return owner;
}

void Cluster::RemoveTenant(OwnerId owner) {
  COVEY_CHECK(tree_.End(owner).empty());
  tenants_.erase(owner);
  needs_scheduling_ = true;
}

OwnerId Cluster::AddOwner(OwnerId parent, std::string kind, std::string name) {
  return tree_.Add(parent, std::move(kind), std::move(name));
}

void Cluster::EndOwner(OwnerId owner, bool force) {
  for (const LeaseId lease : tree_.End(owner)) {
    Run::Order& order = runs_.at(lease).order;
    order = std::max(order, force ? Run::Order::kKill : Run::Order::kTerminate);
    outboxes_[table_.FindLease(lease)->allocation.node].orders.insert(lease);
  }
  needs_scheduling_ = true;
}

bool Cluster::Restore(Tenant& tenant, const internal::AttemptRecord& attempt, Tenant::Work work) {
  const LeaseId lease{attempt.lease()};
  Allocation allocation = Allocation::FromGrant(NodeId{attempt.node()}, attempt.grant());
  if (runs_.contains(lease) || !table_.HasRoom(allocation)) {
    EndOwner(work.owner, true);
    return false;
  }
  Grant(lease, tenant, std::move(allocation), std::move(work));
  runs_.at(lease).next_sequence = attempt.next_sequence();
  return true;
}

void Cluster::Grant(LeaseId lease, Tenant& tenant, Allocation allocation, Tenant::Work work) {
  table_.Grant(lease, {work.owner, std::move(allocation)});
  tree_.AddLease(work.owner, lease);
  runs_.emplace(lease, Run{&tenant, std::move(work.launch)});
}

Tenant& Cluster::Release(LeaseId lease) {
  const OwnerId owner = table_.FindLease(lease)->owner;
  Tenant& tenant = *runs_.at(lease).tenant;
  runs_.erase(lease);
  table_.Release(lease);
  tree_.RemoveLease(owner, lease);
  EndOwner(owner, true);
  return tenant;
}

void Cluster::Schedule() {
  std::vector<Contender> contenders;
  for (const auto& [owner, state] : tenants_) {
    if (state.tenant->Wants()) contenders.push_back({owner, state.tenant, {}, state.last_served});
  }
  if (contenders.size() > 1) {
    for (Contender& contender : contenders) {
      for (const LeaseId lease : tree_.LeasesBelow(contender.owner)) {
        contender.held += table_.FindLease(lease)->allocation.amounts;
      }
    }
  }
  const auto grant = [&](const Contender& contender, Allocation allocation) {
    const LeaseId lease{++last_lease_};
    tenants_.at(contender.owner).last_served = last_lease_;
    outboxes_[allocation.node].orders.insert(lease);
    Tenant::Work work =
        contender.tenant->OnGranted(lease, allocation, table_.FindNode(allocation.node)->name);
    Grant(lease, *contender.tenant, std::move(allocation), std::move(work));
  };
  const auto refuse = [&](const Contender& contender, const Refusal& refusal,
                          std::vector<Reservation> reservations) {
    tenants_.at(contender.owner).reservations = std::move(reservations);
    contender.tenant->OnRefused(refusal);
  };
  ShareFairly(table_, std::move(contenders), grant, refuse);
}

void Cluster::Flush() {
  while (std::exchange(needs_scheduling_, false)) Schedule();
  for (const auto& [id, outbox] : std::exchange(outboxes_, {})) {
    if (const Node* node = members_.Find(id)) members_.Send(*node, Compose(*node, outbox));
  }
}

internal::HeadMessage Cluster::Compose(const Node& node, const Outbox& outbox) {
  internal::HeadMessage message;
  for (const LeaseId lease : outbox.orders) {
    const Run* run = FindRun(lease, node);
    if (run && run->order == Run::Order::kStart) {
      internal::StartLease& start = *message.add_starts();
      start.set_lease(Raw(lease));
      *start.mutable_grant() = table_.FindLease(lease)->allocation.ToGrant();
      *start.mutable_launch() = run->launch;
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
  return message;
}

std::string Cluster::WaitReason(OwnerId tenant) const {
  const auto found = tenants_.find(tenant);
  const Resources* request = found == tenants_.end() ? nullptr : found->second.tenant->Wants();
  if (!request) return "";
  std::vector<Reservation> reservations = found->second.reservations;
  std::erase_if(reservations, [&](const Reservation& r) { return !tree_.Find(r.owner); });
  const std::variant<Allocation, Refusal> placed = Place(table_, *request, reservations);
  const Refusal* refusal = std::get_if<Refusal>(&placed);
  return refusal ? Explain(*refusal, *request, table_, tree_) : "";
}

void Cluster::CheckInvariants() const {
  members_.CheckInvariants();
  table_.CheckInvariants();
  tree_.CheckInvariants();
  COVEY_CHECK(runs_.size() == table_.lease_count());
  COVEY_CHECK(runs_.size() == tree_.LeasesBelow(kRootOwner).size());
  for (const auto& [lease, run] : runs_) {
    const Owner& owner = *tree_.Find(table_.FindLease(lease)->owner);
    COVEY_CHECK(owner.leases.contains(lease));
    COVEY_CHECK(owner.ending == (run.order != Run::Order::kStart));
  }
  for (const auto& [id, capacity] : table_.nodes()) {
    const Node& node = members_.nodes().at(id);
    COVEY_CHECK(!node.lost_reason && node.ClosedReason() == capacity.closed_reason);
  }
}

}  // namespace covey::head
