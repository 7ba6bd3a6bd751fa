#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include "head/cluster/effects.h"
#include "head/cluster/membership.h"
#include "head/cluster/ownership_tree.h"
#include "head/cluster/resource_table.h"
#include "head/cluster/tenant.h"

namespace covey::head {

struct ClusterOptions {
  Duration node_timeout = std::chrono::seconds(10);

  // Random, and new for each life of a head. Lease ids count up from it.
  uint64_t incarnation = 0;

  // What the last head on the same state directory recorded.
  std::vector<internal::NodeRecord> nodes;
  int last_node_number = 0;
};

// Grants leases to tenants and keeps each worker's processes in step with them. It does no I/O.
// Not thread-safe: owned by the head's core.
class Cluster {
 public:
  // `effects` must outlive this.
  Cluster(const ClusterOptions& options, Instant now, Effects& effects);

  // Call before each event.
  void SetTime(Instant now);

  // A clock that stands still while the head is stalled, so that a stall runs out no timeout.
  Instant now() const { return now_; }

  // Events. An error from OnMessage is final for the link.
  absl::Status OnMessage(LinkId link, const internal::WorkerMessage& message);
  void OnLinkClosed(LinkId link);
  void OnProbed(NodeId id, bool accepted);
  void Tick();
  Duration TickInterval() const { return members_.TickInterval(); }

  // For a head that ends together with its workers.
  void LoseAllNodes();

  // Grants what can be granted, and adds to the effects what each worker must be told.
  void Flush();

  // Makes an owner at the top of the tree, for which `tenant` is asked what it wants. The tenant
  // must last until RemoveTenant, which it may call only once it has no leases.
  OwnerId AddTenant(Tenant& tenant, std::string kind, std::string name);
  void RemoveTenant(OwnerId owner);

  OwnerId AddOwner(OwnerId parent, std::string kind, std::string name);

  // Stops every lease of `owner` and of all below it: with SIGTERM and their grace period, or by
  // force. Their tenants hear of it when the processes are gone. Safe to repeat.
  void EndOwner(OwnerId owner, bool force);

  // Takes up a lease of the previous head. False if its node is no longer in the cluster.
  bool Restore(Tenant& tenant, const internal::AttemptRecord& attempt, Tenant::Work work);

  // Why the tenant does not get what it wants, reading on from the name of what it would start.
  // Empty if it wants nothing, or is about to get it.
  std::string WaitReason(OwnerId tenant) const;

  const ResourceTable& table() const { return table_; }
  const OwnershipTree& tree() const { return tree_; }
  const Membership& members() const { return members_; }

  void CheckInvariants() const;

 private:
  struct TenantState {
    Tenant* tenant = nullptr;
    uint64_t last_served = 0;

    // Those that bound it when it was last refused.
    std::vector<Reservation> reservations;
  };

  // A lease, as far as its worker is concerned.
  struct Run {
    enum class Order { kStart, kTerminate, kKill };

    Tenant* tenant = nullptr;
    internal::Launch launch;
    Order order = Order::kStart;
    uint64_t next_sequence = 0;
  };

  // What a worker must be told at the next Flush.
  struct Outbox {
    // Leases whose present order is to be sent. One that no longer counts is killed.
    absl::btree_set<LeaseId> orders;
    absl::btree_map<LeaseId, uint64_t> acks;
  };

  Run* FindRun(LeaseId lease, const Node& node);
  void OnReport(Node& node, const internal::LeaseReport& report);
  void Reconcile(Node& node, const internal::Heartbeat& heartbeat);

  // Brings the table up to date with the node's state.
  void Refresh(const Node& node);

  void Schedule();
  void Grant(LeaseId lease, Tenant& tenant, Allocation allocation, Tenant::Work work);
  Tenant& Release(LeaseId lease);
  internal::HeadMessage Compose(const Node& node, const Outbox& outbox);

  Instant now_;
  Instant shell_time_;
  Membership members_;
  ResourceTable table_;
  OwnershipTree tree_;
  absl::btree_map<OwnerId, TenantState> tenants_;
  absl::node_hash_map<LeaseId, Run> runs_;
  absl::btree_map<NodeId, Outbox> outboxes_;
  uint64_t last_lease_;
  bool needs_scheduling_ = false;
};

}  // namespace covey::head
