#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "head/deadlock/deadlock_detector.h"

namespace covey::head {

// What waits for what, by one set of reports, and which of it can never get on.
class WaitGraph {
 public:
  using WaitId = DeadlockDetector::WaitId;

  // Waits that are all on cycles with each other, and that wait for no other deadlock: the end of
  // that one might end theirs too.
  struct Deadlock {
    // Those whose reports tell of it.
    std::set<NodeId> nodes;
    std::set<WaitId> waits;

    NodeId youngest_node{};
    WaitId youngest;
  };

  // The waits in `ending` are known to end. `reports` must outlive the graph.
  WaitGraph(const std::map<NodeId, internal::Waits>& reports,
            const std::map<NodeId, std::set<WaitId>>& ending,
            const DeadlockDetector::Listener& listener);

  std::vector<Deadlock> FindDeadlocks() const;

  // For people: a shortest cycle through the youngest wait, and the way out.
  std::string Explain(const Deadlock& deadlock) const;

 private:
  using Blockers = google::protobuf::RepeatedPtrField<internal::Waits::Blocker>;

  // It gets on once the weights of those of its `needs` that get on add up to `missing`.
  struct Vertex {
    enum class Kind { kProcess, kWait, kAll, kRequest };

    Kind kind;
    NodeId node{};
    uint64_t missing = 0;

    // How much it counts towards each of `needed_by`.
    uint64_t weight = 1;
    std::vector<size_t> needs;
    std::vector<size_t> needed_by;

    // Of a process and its waits; of a wait.
    const internal::Waits::Stuck* stuck = nullptr;
    const internal::Waits::Wait* wait = nullptr;

    // A request is a demand of `node`, or else has an id. It needs the holders of what it asks for.
    std::optional<uint64_t> demand;
    ObjectId id;
    std::string what;

    bool blocked() const { return missing > 0; }
  };

  size_t Add(Vertex vertex);
  void Link(size_t from, size_t to);
  void AddWaits(size_t process, const std::set<WaitId>* ending);
  void LinkToAll(size_t from, const Blockers& blockers);

  // Nothing for what is not known to be stuck.
  std::optional<size_t> Resolve(NodeId node, const internal::Waits::Blocker& blocker);

  // The object's making if that is reported, and otherwise a request for an actor or a group.
  size_t VertexOf(ObjectId id);

  // Leaves blocked only what can never get on.
  void Solve();
  void Spread(std::vector<size_t> free);
  std::vector<size_t> ReviewRequests();

  void Include(const Vertex& vertex, Deadlock& deadlock) const;
  std::vector<size_t> CycleFrom(size_t wait) const;

  const DeadlockDetector::Listener& listener_;
  std::vector<Vertex> vertices_;
  absl::flat_hash_map<LeaseId, size_t> processes_;
  absl::flat_hash_map<WaitId, size_t> waits_;

  // What is being made, and actors and groups that are not placed.
  absl::flat_hash_map<ObjectId, size_t> objects_;
  absl::flat_hash_map<std::pair<NodeId, uint64_t>, size_t> demands_;

  // The leases of the processes that are blocked.
  DeadlockDetector::Leases stuck_;
};

}  // namespace covey::head
