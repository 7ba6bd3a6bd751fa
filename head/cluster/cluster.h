#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include "head/cluster/effects.h"
#include "head/cluster/membership.h"
#include "head/cluster/ownership_tree.h"
#include "head/cluster/reclaimer.h"
#include "head/cluster/resource_table.h"
#include "head/cluster/scheduler.h"
#include "head/cluster/tenant.h"

namespace covey::head {

struct ClusterOptions {
  Duration node_timeout = std::chrono::seconds(10);

  // Random, and new for each life of a head. Lease ids count up from it.
  uint64_t incarnation = 0;

  // What the last head on the same state directory recorded.
  std::vector<internal::NodeRecord> nodes;
  int last_node_number = 0;
  std::vector<internal::RuntimeRow> rows;
};

// Grants leases to tenants and keeps each worker's processes in step with them. It does no I/O.
// Not thread-safe: owned by the head's core.
class Cluster {
 public:
  // The other end of the workers' sessions.
  class Listener {
   public:
    virtual ~Listener() = default;

    // Each payload once, in order. An error is final for the link.
    virtual absl::Status OnPayload(NodeId node, const std::string& payload) = 0;

    // Its session is over, and its leases are about to be. `why` begins with its name.
    virtual void OnNodeLost(NodeId node, const std::string& why) = 0;

    virtual void OnTick() = 0;
  };

  // `effects` must outlive this.
  Cluster(const ClusterOptions& options, Instant now, Effects& effects);

  // Call before the first event.
  void SetListener(Listener& listener) { listener_ = &listener; }

  // Call before the first event, if at all. `supplier` must last for as long as there are events.
  void SetSupplier(Supplier& supplier);

  // Something that the cluster cannot see has changed what the supplier would say.
  void OnOutlookChanged() { scheduler_.MarkChanged(); }

  // Call before each event.
  void SetTime(Instant now);

  // A clock that stands still while the head is stalled, so that a stall runs out no timeout.
  Instant now() const { return table_.now(); }

  // Events. An error from OnMessage is final for the link.
  absl::Status OnMessage(LinkId link, const internal::WorkerMessage& message);
  void OnLinkClosed(LinkId link);
  void OnProbed(NodeId id, bool accepted);
  void Tick();

  // The head has waited this long for a CPU. It may be as far behind with what nodes have said, so
  // that time counts as no node's silence.
  void OnStarved(Duration waited) { members_.Excuse(waited); }

  // From the last Tick to the next. Scheduling may shorten it.
  Duration TickInterval() const;

  // For a user of the cluster that keeps time more finely than it does. With nothing, for none.
  void LimitTickInterval(std::optional<Duration> longest) { longest_tick_ = longest; }

  // See covey.v1.Cluster.Drain. It only starts that, and is safe to repeat.
  absl::StatusOr<NodeId> Drain(const std::string& name);

  // The same for a node that is among the members.
  void Drain(NodeId id);

  // For a head that ends together with its workers.
  void LoseAllNodes();

  // Tells tenants of the ends that have come since the last call. That waits for this call, so that
  // no tenant is called in the middle of its own work.
  void Settle();

  // Settles, and grants what can be granted. False if there was nothing new to look at.
  bool Schedule();

  // Adds a payload to the session of a node that is not lost.
  void Push(NodeId node, std::string payload);

  // Adds to the effects what each worker must be told.
  void Flush();

  // Makes an owner, for which `tenant` is asked how often it wants `request`. What it holds counts
  // for `account` when the cluster is shared out, or by default for itself. The tenant must last
  // until RemoveTenant, which ends its owner, and which it may call only once it has no leases.
  OwnerId AddTenant(Tenant& tenant, OwnerId parent, OwnerName name, Request request,
                    OwnerId account = {});
  void RemoveTenant(OwnerId owner);

  // See Tenant::Wants.
  void Reconsider(OwnerId tenant) { scheduler_.Reconsider(tenant); }

  // See Scope::shunned.
  void Shun(OwnerId tenant, std::vector<NodeId> nodes) {
    scheduler_.Shun(tenant, std::move(nodes));
  }

  OwnerId AddOwner(OwnerId parent, OwnerName name) { return tree_.Add(parent, std::move(name)); }
  void Rename(OwnerId owner, std::string name) { tree_.Rename(owner, std::move(name)); }

  // Stops every lease of `owner` and of all below it. `how` reads on from its label. Safe to
  // repeat.
  void EndOwner(OwnerId owner, bool force, std::string how = "has ended");

  // With SIGTERM and its grace period, or by force. Its tenant hears of it when the processes are
  // gone: for a bundle, those of the leases in it, which are killed.
  void Stop(LeaseId lease, bool force);
  bool IsStopping(LeaseId lease) const { return runs_.at(lease).order != Run::Order::kStart; }

  // Sends it now, and again for as long as the lease's worker says that it waits.
  void Direct(LeaseId lease, internal::Directive directive);

  // The process of a lease on `node` is blocked, or has gone on. Other leases are ignored.
  void Lend(NodeId node, LeaseId lease, bool lent);

  // Takes up a lease of the previous head, of which `reports` are stored. False if its node is no
  // longer in the cluster. One that is lasting, or has reports, is lost if its worker lacks it.
  bool Restore(OwnerId tenant, LeaseId lease, Allocation allocation, Tenant::Work work,
               uint64_t reports = 0);

  // Why the tenant does not get what it wants, reading on from the name of what it would start.
  // Empty if it wants nothing, or is about to get it.
  std::string WaitReason(OwnerId tenant) const { return scheduler_.WaitReason(tenant, tree_); }

  const ResourceTable& table() const { return table_; }
  const OwnershipTree& tree() const { return tree_; }
  const Membership& members() const { return members_; }
  const Scheduler& scheduler() const { return scheduler_; }

  void CheckInvariants() const;

 private:
  // A lease, as far as its worker is concerned. Workers never hear of bundles.
  struct Run {
    enum class Order { kStart, kTerminate, kKill };

    OwnerId tenant{};
    internal::Launch launch;
    Order order = Order::kStart;
    uint64_t next_sequence = 0;
    std::optional<internal::Directive> directive;
    bool may_start_again = true;
  };

  // What a worker must be told at the next Flush, besides its parcels.
  struct Outbox {
    // Leases whose present order is to be sent. One that no longer counts is killed.
    absl::btree_set<LeaseId> orders;
    absl::btree_map<LeaseId, uint64_t> acks;
    absl::btree_set<LeaseId> directives;
  };

  Run* FindRun(LeaseId lease, NodeId node);
  void OnReport(Node& node, const internal::LeaseReport& report);
  void Reconcile(Node& node, const internal::Heartbeat& heartbeat);

  // Brings the table up to date with the node's state. Call it only once for each loss.
  void Refresh(const Node& node);
  void StopReservers(const Pool& node);
  void OnNodeLost(const Node& node);

  void RunRound();
  void TellReclaimed();
  Lease MakeLease(OwnerId tenant, const Tenant::Work& work, Allocation allocation) const;
  void Grant(OwnerId tenant, LeaseId id, Lease lease, internal::Launch launch);

  // `tell` tells the tenant, before what hung from the lease is ended.
  void Release(LeaseId id, absl::FunctionRef<void(Tenant&)> tell);
  void Lose(LeaseId lease, const std::string& why);

  void Send(Node& node, const Outbox& outbox);

  Instant shell_time_;
  Listener* listener_ = nullptr;
  Supplier* supplier_ = nullptr;
  Membership members_;
  ResourceTable table_;
  OwnershipTree tree_;
  Scheduler scheduler_{table_};
  Reclaimer reclaimer_{table_, scheduler_};
  absl::node_hash_map<LeaseId, Run> runs_;
  absl::btree_map<NodeId, Outbox> outboxes_;
  uint64_t last_lease_;

  // For Settle: the tenants that have ended, and the stopped bundles that have nothing in them.
  std::deque<std::pair<Ending, std::vector<OwnerId>>> endings_;
  absl::btree_set<LeaseId> vacant_bundles_;

  Instant ticked_;
  Instant members_ticked_;
  std::optional<Duration> longest_tick_;

  // When to see whether a lease is to be reclaimed, or lent CPUs have been idle for long enough.
  Instant next_review_ = kNever;
};

}  // namespace covey::head
