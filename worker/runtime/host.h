#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "worker/core/core.h"
#include "worker/runtime/executor_table.h"
#include "worker/runtime/handover.h"

namespace covey::worker {

// A lease on this node that runs an actor, or tasks.
struct HostedLease {
  // A call that its process has, or will get.
  struct Call {
    NodeId origin{};
    uint64_t order = 0;
    std::string name;

    // The link to its origin was given up, so its results go nowhere unless it is sent again.
    bool orphaned = false;

    // An origin on this node holds all that itself.
    std::vector<ObjectId> pins;
  };

  internal::Hosting hosting;
  ProcessId process{};
  bool has_cpus = false;
  std::vector<ObjectId> pins;

  IdMap<Call> calls;
  uint64_t calls_given = 0;

  // An actor's calls wait here for its constructor.
  bool constructing = false;
  std::vector<internal::Call> early_calls;

  // Why its constructor failed.
  std::optional<internal::Value> stillbirth;

  bool leaving = false;

  // By the head, or by a worker that drains.
  bool stopped = false;

  uint32_t concurrency() const { return std::max(hosting.actor().max_concurrency(), 1U); }

  // The one that has waited longest, and so is running. Null if there is none.
  const std::pair<const ObjectId, Call>* Oldest() const;

  // "Counter.add", or "square".
  std::string RunningName() const;
};

// This worker as the host of calls: it gives each lease a process, passes calls to it and their
// results back, and tells their origins what is lost when the process goes.
class Host {
 public:
  Host(Core& core, Mail& mail, Objects& objects, Handover& handover, ExecutorTable& executors,
       Timers& timers)
      : core_(core),
        mail_(mail),
        objects_(objects),
        handover_(handover),
        executors_(executors),
        timers_(timers) {}

  // Carries out one of the core's actions, if it is about a lease for an actor or for tasks.
  bool Take(const Action& action);

  // What origins say. OnCancel returns whether the call is here.
  void OnDispatch(NodeId origin, internal::PeerItem::Dispatch& dispatch);
  bool OnCancel(const internal::PeerItem::CancelAt& item);
  void OnRecall(LeaseId id);
  void OnDismiss(LeaseId id);
  void OnOriginGone(NodeId origin, bool is_lost);

  // What the lease's process says. Blobs are sealed already.
  void OnHello(LeaseId id);
  void OnYield(LeaseId id, internal::Yield& yield);
  void OnFinish(LeaseId id, internal::Finish& finish);
  void OnGiveBack(LeaseId id, const internal::FromProcess::Ids& calls);
  void OnLeaving(LeaseId id);

  // The tree of the lease's process is gone.
  void OnExit(const Executor& executor, internal::Exit exit, const std::string& last_output);

  void Resync();

  const HostedLease* Find(LeaseId id) const;

 private:
  void Start(const Action& action);
  void StartActor(LeaseId id, HostedLease& lease, internal::ToProcess::Assignment& assignment);
  void Terminate(HostedLease& lease);
  void Offer(LeaseId id, const HostedLease& lease);
  void Deliver(const HostedLease& lease, internal::Call& call);
  void Redispatch(HostedLease::Call& hosted, const internal::Call& call);
  void ForceCancel(LeaseId id, ObjectId call);
  void OnConstructed(LeaseId id, HostedLease& lease, internal::Finish& finish);
  void Export(NodeId origin, ObjectId id, internal::Value& value);
  NodeId RemoveCall(HostedLease& lease, ObjectId call);
  void End(LeaseId id, internal::Exit exit);

  Core& core_;
  Mail& mail_;
  Objects& objects_;
  Handover& handover_;
  ExecutorTable& executors_;
  Timers& timers_;
  std::map<LeaseId, HostedLease> leases_;
};

}  // namespace covey::worker
