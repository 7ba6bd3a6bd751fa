#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/btree_set.h>

#include "common/object_id.h"
#include "covey/internal/directory.pb.h"

namespace covey::head {

// Finds waits that can never end, from the workers' reports. Reports are from different moments, so
// it asks the workers concerned again, and only a deadlock that is still there, with the same
// waits, counts: its youngest wait then fails, with the cycle spelled out. Whatever it does not
// know of is taken to get on. It does no I/O. Not thread-safe: owned by the head's core.
class DeadlockDetector {
 public:
  using Leases = absl::btree_set<LeaseId>;

  // A process's lease, and the wait's number.
  using WaitId = std::pair<LeaseId, uint64_t>;

  // Why a request cannot be granted.
  struct Starved {
    // Such as "task child, which needs 1 GPU".
    std::string what;

    // Those of the stuck leases that have what it needs. Not empty.
    std::vector<LeaseId> holders;
  };

  class Listener {
   public:
    virtual ~Listener() = default;

    // A new item at the end of what the worker is sent.
    virtual internal::FromHead& Tell(NodeId node) = 0;

    // Nothing if the request could be granted once every lease but `stuck` had ended, with those
    // lending their CPUs; nor if it is unknown, or fits no node at all. For a demand, also nothing
    // if it has a lease that is not stuck. `id` is an actor's or a placement group's.
    virtual std::optional<Starved> Starves(NodeId node, uint64_t demand,
                                           const Leases& stuck) const = 0;
    virtual std::optional<Starved> Starves(ObjectId id, const Leases& stuck) const = 0;

    // The lease of an actor that runs.
    virtual std::optional<LeaseId> LeaseOf(ObjectId actor) const = 0;

    // The node of a lease that counts.
    virtual std::optional<NodeId> NodeOf(LeaseId lease) const = 0;
  };

  explicit DeadlockDetector(Listener& listener) : listener_(listener) {}

  void OnWaits(NodeId node, const internal::Waits& waits);

  // Its reports no longer count: it is lost, or has a new session.
  void Forget(NodeId node);

  // Call after each of the above, and at each tick. Cheap if no process is stuck.
  void Check();

 private:
  // The nodes that tell of a deadlock, and its waits.
  using Suspect = std::pair<std::set<NodeId>, std::set<WaitId>>;

  uint64_t Survey(const std::set<NodeId>& nodes);
  bool HaveAnswered(const std::set<NodeId>& nodes, uint64_t survey) const;

  Listener& listener_;

  // Only those that are not empty.
  std::map<NodeId, internal::Waits> reports_;

  // The survey that will confirm each.
  std::map<Suspect, uint64_t> suspects_;
  uint64_t last_survey_ = 0;

  // Waits that have been failed, for as long as their node goes on reporting them.
  std::map<NodeId, std::set<WaitId>> failed_;
};

}  // namespace covey::head
