#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include "worker/runtime/actor_routes.h"
#include "worker/runtime/call_table.h"
#include "worker/runtime/gateway.h"
#include "worker/runtime/lineage.h"
#include "worker/runtime/router.h"
#include "worker/runtime/task_queues.h"

namespace covey::worker {

// This worker as the origin of calls: it takes each from its submission to its result, through its
// dependencies, its queue or its route, retries and cancellation.
class Caller {
 public:
  Caller(Mail& mail, Objects& objects, Handover& handover, Timers& timers, World& world,
         int64_t node_cpus);

  // The same object for equal arguments, for as long as it is in use.
  std::shared_ptr<const TaskKind> KindOf(const internal::Origin& origin,
                                         const internal::Profile& profile);

  // `kind` is null unless it is a task. The process holds the results, and is sent them.
  void Submit(ProcessId process, internal::Call call, std::shared_ptr<const TaskKind> kind,
              const internal::Origin& origin);
  bool HasCall(uint64_t serial) const { return calls_.Find(serial) != nullptr; }

  void OnDependencyReady(uint64_t serial, ObjectId dependency);

  // For an object of any worker's.
  void Cancel(const internal::Cancel& cancel);
  void CancelChildren(ObjectId parent, bool force);

  // Cancels, after a moment, those of its calls to actors that have not started by then.
  void OnOwnerGone(uint64_t owner);

  // What hosts say.
  void OnYield(NodeId host, internal::Yield& yield);
  void OnFinish(NodeId host, internal::Finish& finish);
  void OnGiveBack(NodeId host, const internal::PeerItem::GiveBack& give_back);
  void OnEnded(const internal::PeerItem::Ended& ended);
  void OnHostGone(NodeId host, const std::string& why, bool is_lost);

  // What the head says.
  void OnMake(const internal::FromHead::Make& make);
  void OnJobEnded(JobId job);

  TaskQueues& tasks() { return tasks_; }
  ActorRoutes& actors() { return actors_; }
  Router& router() { return router_; }
  const Router& router() const { return router_; }
  Gateway& gateway() { return gateway_; }

  // A blocked process waits for the object, so all that leads to it may use that process's CPUs.
  void Urge(ObjectId object, uint32_t depth);

  // What must get on for all of `objects` to be ready, each once. Each step costs one of `budget`,
  // and if that runs out the answer is incomplete.
  void FindBlockers(std::vector<ObjectId> objects,
                    google::protobuf::RepeatedPtrField<internal::Waits::Blocker>& blockers,
                    int64_t& budget) const;

  // Objects that are being made here, for which a blocked process elsewhere waits.
  const absl::btree_set<ObjectId>& AwaitedElsewhere();

  void Flush();
  void Resync();

  // Call now and then.
  void Tidy();

  bool idle() const { return calls_.empty() && tasks_.empty(); }

 private:
  PendingCall* FindSent(NodeId host, const internal::Id& id);
  void Enqueue(PendingCall& pending, bool at_front);
  void OnLeaving(const PendingCall& pending);
  void Start(PendingCall& pending);
  void CancelCall(PendingCall& pending, internal::Cancel cancel);
  void OnTaskLost(PendingCall& task, const internal::Value& why);
  void Rebuild(ObjectId id);

  Mail& mail_;
  Objects& objects_;
  Timers& timers_;
  CallTable calls_;
  TaskQueues tasks_;
  ActorRoutes actors_;
  Router router_;
  Gateway gateway_;
  Lineage lineage_;
  absl::flat_hash_map<std::string, std::shared_ptr<const TaskKind>> kinds_;
  absl::btree_set<ObjectId> awaited_elsewhere_;
  absl::flat_hash_map<uint64_t, Instant> gone_owners_;
  uint64_t last_serial_;
};

}  // namespace covey::worker
