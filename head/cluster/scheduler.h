#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include "head/cluster/ownership_tree.h"
#include "head/cluster/placement.h"
#include "head/cluster/tenant.h"

namespace covey::head {

// Decides whose turn it is, by dominant resource fairness: the next grant goes to whoever holds the
// smallest part of the resource of which it holds most. Tenants that hold nothing come first, in
// turn; then accounts (jobs and experiments) are compared, and last the tenants within one.
//
// An account's equal requests stand in one line, and a round looks only at the head of each, so its
// cost does not grow with the number that wait. Not thread-safe: owned by the cluster.
class Scheduler {
 public:
  struct Line {
    OwnerId account{};
    const Request* request = nullptr;

    // Those that want something, by how many leases they have, and then by turn.
    absl::btree_set<std::tuple<size_t, uint64_t, OwnerId>> queue;

    // From the last round: the reservations that bound it, and its own.
    std::vector<Reservation> binding;
    std::vector<Reservation> reserved;

    uint64_t number = 0;
    size_t tenants = 0;

    // Its last grant, or when it began to wait.
    Instant served;

    // Since when it has been refused for want of a large enough node, or for other reasons.
    std::optional<Instant> refused_since;
    bool needs_another_node = false;

    // When it was last refused, if its outlook was worth waiting then.
    std::optional<Instant> excused_at;

    // Good while `explained_at` is the scheduler's count of changes.
    mutable std::string explanation;
    mutable uint64_t explained_at = 0;

    OwnerId head() const { return std::get<OwnerId>(*queue.begin()); }
  };

  struct Refused {
    OwnerId tenant{};
    Refusal refusal;
    Duration waited{};
  };

  // Must take the allocations from the table, and Charge for them.
  using Grant = absl::FunctionRef<void(OwnerId tenant, std::vector<Allocation>)>;

  // `table` must outlive this.
  explicit Scheduler(const ResourceTable& table) : table_(table) {}

  // `supplier` must last for as long as there are rounds.
  void SetSupplier(const Supplier& supplier) { supplier_ = &supplier; }
  Outlook OutlookFor(const Request& request) const {
    return supplier_ ? supplier_->OutlookFor(request) : Outlook::kUnknown;
  }

  // Tenants go by their owners' ids.
  void Add(OwnerId id, Tenant& tenant, OwnerId account, Request request);
  void Remove(OwnerId id);
  Tenant* Find(OwnerId id) const;
  const Request& RequestOf(OwnerId id) const { return *seats_.at(id).line->request; }

  // It is asked what it wants before the next grant.
  void Reconsider(OwnerId id);

  // Replaces its request's Scope::shunned. Not during a round.
  void Shun(OwnerId id, std::vector<NodeId> nodes);

  // It gets nothing more. False if that is not new, or it is no tenant.
  bool Bar(OwnerId id);

  // A lease counts against its tenant, or no longer does.
  void Charge(OwnerId id, const Allocation& allocation);
  void Discharge(OwnerId id, const Allocation& allocation);

  // Puts it behind all those that hold as little.
  void SendBack(OwnerId id);

  // Something has happened that may let a request through.
  void MarkChanged() { ++changes_; }
  bool HasChanges() const { return changes_ != changes_seen_; }

  // Grants all that can be granted: first lent CPUs to deeper work, deepest first, and then the
  // rest. Returns the head of each line that still wants something.
  //
  // A line that is refused reserves what it lacks, against those that were behind it when the round
  // began. So a large request is not starved. Those that were ahead ignore the reservation, so
  // between two large trials the small ones get the whole cluster, not one slot of it.
  std::vector<Refused> Round(Grant grant);

  // The lines that the last round refused for what others hold, foremost first. Good until the
  // next change.
  const std::vector<const Line*>& hungry() const { return hungry_; }

  // The lines whose queues are not empty, by number.
  const absl::btree_map<uint64_t, Line*>& waiting() const { return waiting_; }

  // Whether `waiter`, once it and its account hold `gain` and `account_gain` more, would come
  // before `holder` without `loss`.
  bool Outranks(OwnerId waiter, const Resources& gain, const Resources& account_gain,
                OwnerId holder, const Resources& loss) const;

  // Whether a tenant of another account wants something.
  bool OthersWait(OwnerId account) const;

  // See Cluster::WaitReason.
  std::string WaitReason(OwnerId id, const OwnershipTree& tree) const;

  void CheckInvariants() const;

 private:
  struct Seat {
    Tenant* tenant = nullptr;
    Line* line = nullptr;
    Resources held;
    size_t leases = 0;

    // Lower for one that has gone longer without a grant.
    uint64_t turn = 0;

    // Set while it is in its line's queue.
    std::optional<Instant> waiting_since;
    bool barred = false;
  };

  // Whether it holds something, its account's share, and its own. Lower goes first.
  using Standing = std::tuple<bool, double, double>;

  Standing StandingOf(const Seat& seat, const Resources& held, const Resources& account) const;
  Standing StandingOf(const Seat& seat) const;
  const Resources& HeldBy(OwnerId account) const;
  bool IsOverdue(const Line& line) const;
  bool MayReserve(const Line& line) const;

  Line& JoinLine(OwnerId account, Request request);
  void LeaveLine(Line& line);

  // Changes a seat, and keeps its place in its line right.
  void Amend(OwnerId id, absl::FunctionRef<void(Seat&)> change);
  void Poll(OwnerId id);
  void PollReconsidered();

  // Foremost first.
  std::vector<Line*> RankedLines() const;
  void Serve(Line& line, std::vector<Allocation> allocations, Grant grant);
  void ShareLoans(Grant grant);
  std::vector<Refused> ShareFairly(Grant grant);
  Refused Refuse(Line& line, Refusal refusal, bool may_reserve);

  const ResourceTable& table_;
  const Supplier* supplier_ = nullptr;
  absl::node_hash_map<OwnerId, Seat> seats_;
  absl::node_hash_map<std::pair<OwnerId, Request>, Line> lines_;
  absl::flat_hash_map<OwnerId, Resources> accounts_;

  absl::btree_map<uint64_t, Line*> waiting_;
  std::vector<const Line*> hungry_;

  std::vector<OwnerId> to_poll_;
  uint64_t last_line_ = 0;
  uint64_t last_turn_ = 0;
  uint64_t changes_ = 1;
  uint64_t changes_seen_ = 0;
};

}  // namespace covey::head
