#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "head/cluster/scheduler.h"

namespace covey::head {

// Chooses the task leases that are to be given back. Their tenants would otherwise keep them for as
// long as they have tasks. Not thread-safe: owned by the cluster.
class Reclaimer {
 public:
  // Both must outlive this.
  Reclaimer(const ResourceTable& table, Scheduler& scheduler)
      : table_(table), scheduler_(scheduler) {}

  // For each lease of Tenure::kUntilReclaimed.
  void Add(LeaseId lease, OwnerId tenant);

  // Whether it had been reclaimed, and so discharged. Takes any lease.
  bool Remove(LeaseId lease);

  bool empty() const { return terms_.empty(); }

  // Call right after a round. Reclaims what oversubscribes a pool, and what tenants whose turn it
  // is would get. It leaves a blocked lease alone, whose CPUs are free already.
  void Review();

  // Reclaims all that it can on a node.
  void Vacate(const Pool& node);

  // What has been reclaimed since the last call, and from which tenants.
  std::vector<std::pair<LeaseId, OwnerId>> TakeReclaimed() { return std::exchange(reclaimed_, {}); }

 private:
  struct Term {
    OwnerId tenant{};
    Instant start;
    bool reclaimed = false;
  };

  // A pool during one review.
  struct Prospect {
    // What is free or on its way back, and not yet meant for anybody.
    Room room;

    // Past their quantum, oldest first.
    std::vector<LeaseId> candidates;
  };

  // A tenant during one review, with what is meant for it and for its line.
  struct Waiter {
    OwnerId id{};
    uint32_t depth = 0;
    Resources gain;
    Resources line_gain;
    absl::flat_hash_map<OwnerId, bool> outranks;
  };

  void Reclaim(LeaseId lease);
  void Repay(const Pool& pool);
  void Feed(const Scheduler::Line& line);
  Prospect& ProspectOf(const Pool& pool);

  // Makes room for `amounts` in one of `pools`, or else reclaims nothing.
  bool MakeRoom(const std::vector<const Pool*>& pools, const Resources& amounts, Waiter& waiter);
  bool ReclaimFor(const Pool& pool, const Resources& amounts, Waiter& waiter);
  bool MayYield(const Pool& pool, LeaseId id, Waiter& waiter) const;

  const ResourceTable& table_;
  Scheduler& scheduler_;
  absl::flat_hash_map<LeaseId, Term> terms_;
  absl::node_hash_map<const Pool*, Prospect> prospects_;
  std::vector<std::pair<LeaseId, OwnerId>> reclaimed_;
};

}  // namespace covey::head
