#pragma once

#include <string>

#include "worker/runtime/handover.h"
#include "worker/runtime/hosted_leases.h"

namespace covey::worker {

// This worker as the host of calls: it gives each lease a process, passes calls to it and their
// results back, and tells their origins what is lost when the process goes.
class Host {
 public:
  Host(Core& core, Mail& mail, Objects& objects, Handover& handover, ExecutorTable& executors,
       HostedLeases& leases, Timers& timers)
      : core_(core),
        mail_(mail),
        objects_(objects),
        handover_(handover),
        executors_(executors),
        leases_(leases),
        timers_(timers) {}

  // The core's actions, for a lease for an actor or for tasks.
  void Start(LeaseId id, internal::Hosting hosting, const internal::Grant& grant);
  void Stop(LeaseId id, bool kill);

  // What origins say. OnCancel returns whether the call is here.
  void OnDispatch(NodeId origin, internal::PeerItem::Dispatch& dispatch);
  bool OnCancel(const internal::PeerItem::CancelAt& item);
  void OnRecall(LeaseId id);
  void OnDismiss(LeaseId id);
  void OnCredit(const internal::PeerItem::Credit& credit);
  void OnOriginGone(NodeId origin, bool is_lost);

  // What the lease's process says. Blobs are sealed already.
  void OnHello(LeaseId id);
  void OnStarted(LeaseId id, ObjectId call);
  void OnYield(LeaseId id, internal::Yield& yield);
  void OnFinish(LeaseId id, internal::Finish& finish);
  void OnGiveBack(LeaseId id, const internal::FromProcess::Ids& calls);
  void OnLeaving(LeaseId id);

  // For a replica: how many requests its process may have at once, from all origins together.
  void SetLimit(LeaseId id, size_t limit);

  // It takes no more. With `recall`, its process also gives back those that it has not started.
  void Close(LeaseId id, bool recall);

  // The tree of the lease's process is gone.
  void OnExit(const Executor& executor, internal::Exit exit, const std::string& last_output);

  void Resync();

 private:
  void StartActor(LeaseId id, HostedLease& lease);
  void Terminate(HostedLease& lease);
  void Offer(LeaseId id, const HostedLease& lease);
  void Deliver(const HostedLease& lease, internal::Call& call);
  void DeliverWaiting(HostedLease& lease);
  void GiveBack(HostedLease& lease, const google::protobuf::RepeatedPtrField<internal::Id>& calls);
  void GiveBackWaiting(LeaseId id, uint64_t last_order);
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
  HostedLeases& leases_;
  Timers& timers_;
};

}  // namespace covey::worker
