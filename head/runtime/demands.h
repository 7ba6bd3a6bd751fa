#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include "head/runtime/occupant.h"

namespace covey::head {

// The leases for tasks: one tenant for each queue of tasks that a worker has, for as long as the
// worker wants leases for it or has any.
class Demands {
 public:
  // Both must outlive this.
  Demands(RuntimeContext& context, const Groups& groups);
  ~Demands();

  void OnDemand(NodeId node, const internal::ToHead::Demand& item);

  // Queues whose leases kept coming back get another round of them.
  void OnTick();

  // Kills the leases that it had demanded.
  void OnNodeLost(NodeId node, const std::string& why);

  // Whether tasks that were called on the node wait or run.
  bool HasAnyOf(NodeId caller) const;

  // See DeadlockDetector::Listener.
  std::optional<Starved> Starves(NodeId node, uint64_t number,
                                 const DeadlockDetector::Leases& stuck) const;

  // Its owner and its group must have been restored, if they still can be.
  void Restore(const internal::TasksRecord& record);

  // Forgets those that are over.
  void Sweep();

  void CheckInvariants() const;

 private:
  class Queue;

  // The worker and its number for the demand.
  using Key = std::pair<NodeId, uint64_t>;

  Queue* Find(const Key& key) const;

  // The new queue, or why it can have no leases.
  std::variant<Queue*, internal::Failure> Open(internal::Hosting hosting, const std::string& name);

  RuntimeContext& context_;
  const Groups& groups_;
  absl::flat_hash_map<OwnerId, std::unique_ptr<Queue>> queues_;

  // Those whose owners have not ended.
  absl::btree_map<Key, Queue*> open_;

  std::vector<std::unique_ptr<Queue>> over_;
};

}  // namespace covey::head
