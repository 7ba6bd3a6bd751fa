#pragma once

#include <string>
#include <vector>

#include <absl/container/btree_set.h>

#include "head/runtime/actors.h"
#include "head/runtime/demands.h"

namespace covey::head {

// The head's side of jobs, tasks, actors, placement groups and objects: the other end of
// directory.proto. It does no I/O. Not thread-safe: owned by the head's core.
class Runtime final : private Cluster::Listener,
                      private ObjectDirectory::Listener,
                      private DeadlockDetector::Listener {
 public:
  // Goes on from the `rows` that the previous head stored. `cluster` must outlive this.
  Runtime(Cluster& cluster, bool is_private, const std::vector<internal::RuntimeRow>& rows,
          Effects& effects);

  // Call once, before anything else. `service` must last for as long as there are events.
  void SetService(Service& service);

  // What a trial owns can be taken up only after that trial, and an experiment only after its
  // owner. So call the first after each experiment has been, and the second after the last.
  void RestoreWhatHasAnOwner() { RestorePending(false); }
  void RestoreTheRest() { RestorePending(true); }

  // Some recorded node has yet to say again what it knows.
  bool recovering() const { return !unsynced_.empty(); }

  // Each RuntimeRecord.autoscaler of the previous head. Their rows stay, whether taken or not.
  std::vector<std::string> TakeAutoscalerRecords() { return std::move(autoscaler_records_); }

  // What besides its leases would be lost with the node, reading on from its name. Empty if
  // nothing.
  std::string WhyNeeded(NodeId node) const;

  RuntimeContext& context() { return context_; }
  Parents& parents() { return jobs_; }
  Actors& actors() { return actors_; }
  const Actors& actors() const { return actors_; }

  // Draws the consequences of the events so far. Call it before each Cluster::Schedule.
  void Settle();

  // Adds its rows to `batch`, and its items to the workers' sessions.
  void Flush(internal::StoreBatch& batch);

  void CheckInvariants() const;

 private:
  // Cluster::Listener.
  absl::Status OnPayload(NodeId node, const std::string& payload) override;
  void OnNodeLost(NodeId node, const std::string& why) override;
  void OnTick() override {
    demands_.OnTick();
    deadlocks_.Check();
  }

  // ObjectDirectory::Listener and DeadlockDetector::Listener.
  internal::FromHead& Tell(NodeId node) override { return mail_.Tell(node); }
  const internal::Peer* FindPeer(NodeId node) const override { return mail_.FindPeer(node); }
  void StoreObject(ObjectId id, const internal::Value* value) override;
  std::optional<Starved> Starves(NodeId node, uint64_t demand,
                                 const DeadlockDetector::Leases& stuck) const override;
  std::optional<Starved> Starves(ObjectId id, const DeadlockDetector::Leases& stuck) const override;
  std::optional<LeaseId> LeaseOf(ObjectId actor) const override;
  std::optional<NodeId> NodeOf(LeaseId lease) const override;

  void Restore(const std::vector<internal::RuntimeRow>& rows, Effects& effects);
  void RestorePending(bool orphans_too);
  void OnItem(NodeId node, const internal::ToHead& item);
  void OnWatchActor(NodeId node, ObjectId id);
  internal::ControlReply Answer(NodeId node, const internal::ToHead::Ask& ask);

  // The node has synced or is lost.
  void StopAwaiting(NodeId node);

  Cluster& cluster_;
  Mail mail_{cluster_};
  Rows rows_;
  Jobs jobs_{cluster_, mail_, rows_};
  ObjectDirectory objects_{*this};
  DeadlockDetector deadlocks_{*this};
  RuntimeContext context_;
  Groups groups_{context_};
  Actors actors_{context_, groups_};
  Demands demands_{context_, groups_};

  // Records that are not taken up yet. Whatever one needs comes before it.
  std::vector<internal::RuntimeRecord> unrestored_;
  std::vector<std::string> service_records_;
  std::vector<std::string> autoscaler_records_;

  // The recorded nodes that have yet to say again what they know, and the actors that have been
  // watched meanwhile and whose creation may be among that.
  absl::btree_set<NodeId> unsynced_;
  absl::btree_set<std::pair<NodeId, ObjectId>> early_watches_;
};

}  // namespace covey::head
