#pragma once

#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "worker/core/core.h"
#include "worker/runtime/executor_table.h"
#include "worker/runtime/objects.h"

namespace covey::worker {

// A lease on this node that runs an actor, tasks or a function's trial.
struct HostedLease {
  // A call that its process has, or will get.
  struct Call {
    NodeId origin{};
    uint64_t order = 0;
    std::string name;

    // Its results go nowhere: it is a trial's, or the link to its origin was given up and it has
    // not been sent again.
    bool orphaned = false;

    // Its process has it. Only a replica says when it has started one.
    bool delivered = false;
    bool started = false;
    bool cancelled = false;

    // An origin on this node holds all that itself.
    std::vector<ObjectId> pins;
  };

  internal::Hosting hosting;
  ProcessId process{};
  bool has_cpus = false;
  std::vector<ObjectId> pins;

  IdMap<Call> calls;
  uint64_t calls_given = 0;

  // An actor's calls wait here for its constructor, and a replica's for one of its `limit` slots.
  std::deque<internal::Call> waiting;
  bool constructing = false;
  size_t delivered = 0;
  size_t limit = std::numeric_limits<size_t>::max();

  // A replica that gives back whatever comes.
  bool closed = false;

  // Why its constructor failed.
  std::optional<internal::Value> stillbirth;

  bool leaving = false;

  // By the head, or by a worker that drains.
  bool stopped = false;

  bool is_replica() const { return hosting.actor().has_replica(); }
  uint32_t concurrency() const { return std::max(hosting.actor().max_concurrency(), 1U); }

  // The one that has waited longest, and so is running. Null if there is none.
  const std::pair<const ObjectId, Call>* Oldest() const;

  // "Counter.add", "square", or a trial's name.
  std::string RunningName() const;
};

// The leases that have a process of the runtime's, and what they hold for it.
class HostedLeases {
 public:
  HostedLeases(Core& core, Mail& mail, Objects& objects, ExecutorTable& executors)
      : core_(core), mail_(mail), objects_(objects), executors_(executors) {}

  // Gives the lease a process, and that its assignment, to which the caller may add. The core has
  // checked the grant.
  HostedLease& Add(LeaseId id, internal::Hosting hosting, const internal::Grant& grant);
  HostedLease Remove(LeaseId id);

  HostedLease* Find(LeaseId id);
  HostedLease& at(LeaseId id) { return leases_.at(id); }
  auto begin() { return leases_.begin(); }
  auto end() { return leases_.end(); }

 private:
  Core& core_;
  Mail& mail_;
  Objects& objects_;
  ExecutorTable& executors_;
  std::map<LeaseId, HostedLease> leases_;
};

}  // namespace covey::worker
