#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "worker/runtime/call_table.h"
#include "worker/runtime/timers.h"

namespace covey::worker {

// Tasks that are ready to run. It asks the head for leases while they wait, feeds each lease that
// it is offered, and gives it up within milliseconds of having nothing for it.
//
// A lease gets one task at a time, unless tasks of that function have proved so short that the
// trips between would be most of the cost. Those that then find themselves behind a long one are
// recalled.
class TaskQueues {
 public:
  TaskQueues(CallTable& calls, Mail& mail, Objects& objects, Timers& timers, int64_t node_cpus)
      : calls_(calls), mail_(mail), objects_(objects), timers_(timers), node_cpus_(node_cpus) {}

  // Also for a task that is in a queue already, and whose depth has changed.
  void Add(PendingCall& task, bool at_front = false);

  // Call before a task leaves its queue or its lease in any other way.
  void OnLeaving(const PendingCall& task);
  void OnRan(const PendingCall& task, uint64_t micros);

  void OnOffer(NodeId host, const internal::PeerItem::Offer& offer);
  void OnReclaim(LeaseId lease);
  void OnRefusal(const internal::FromHead::Refusal& refusal);

  // Forgets the lease, and returns its tasks, the last first. They are in no list.
  std::vector<PendingCall*> EndLease(LeaseId lease);
  std::vector<LeaseId> LeasesOn(NodeId host) const;

  // Sends what can be sent, and brings the demands up to date.
  void Flush();
  void Resync();

  // Of a task that waits in a queue.
  uint64_t DemandOf(const PendingCall& task) const;

  // Whether tasks deeper than this wait for a lease.
  bool WaitsBelow(uint32_t depth) const;

  bool empty() const { return queues_.empty(); }

 private:
  using Key = std::pair<const TaskKind*, uint32_t>;

  struct Queue {
    std::shared_ptr<const TaskKind> kind;
    uint32_t depth = 0;
    CallList waiting;
    uint32_t leases = 0;

    // Leases with no task, or that have just finished one.
    absl::btree_set<LeaseId> hungry;

    // What the head was last told.
    uint32_t demanded = 0;
    uint64_t told_waiting = 0;

    Instant last_progress;
    bool has_timer = false;
    bool may_lower = false;
  };

  struct Lease {
    uint64_t queue = 0;
    NodeId host{};
    CallList sent;
    uint32_t calls_made = 0;
    Instant last_progress;
    bool closed = false;
    bool recalled = false;
    bool has_timer = false;
  };

  uint64_t QueueFor(const PendingCall& task);
  Duration Estimate(const PendingCall& task) const;
  void Feed(Queue& queue);
  void Send(LeaseId id, Lease& lease, PendingCall& task);
  uint32_t LeasesWanted(const Queue& queue) const;
  void UpdateDemand(uint64_t number, Queue& queue);
  void SendDemand(uint64_t number, Queue& queue, uint32_t leases);
  void Review(LeaseId id, Lease& lease);
  void Recall(LeaseId id, Lease& lease);
  void Dismiss(LeaseId id);

  CallTable& calls_;
  Mail& mail_;
  Objects& objects_;
  Timers& timers_;
  const int64_t node_cpus_;

  // By the number of their demand.
  std::map<uint64_t, Queue> queues_;
  absl::flat_hash_map<Key, uint64_t> numbers_;
  uint64_t last_number_ = 0;
  absl::btree_set<uint64_t> changed_;

  // The serials of tasks that have joined a long queue since the last Flush.
  std::vector<uint64_t> far_back_;

  std::map<LeaseId, Lease> leases_;
  absl::flat_hash_set<LeaseId> reclaimed_early_;

  // How long each function has been taking, by a hash of it.
  absl::flat_hash_map<size_t, Duration> estimates_;
};

}  // namespace covey::worker
