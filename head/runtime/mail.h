// What the runtime has for its workers and for its disk, until the end of the step.

#pragma once

#include <map>
#include <string>

#include <absl/container/btree_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include "covey/internal/directory.pb.h"
#include "covey/internal/runtime_store.pb.h"
#include "head/cluster/cluster.h"

namespace covey::head {

// Items for the workers' sessions.
class Mail {
 public:
  // `cluster` must outlive this.
  explicit Mail(Cluster& cluster) : cluster_(cluster) {}

  // A new item at the end of what the worker is sent. One for a node that is gone goes nowhere.
  internal::FromHead& Tell(NodeId node);

  // Null, or 0, unless the node is in the cluster.
  const internal::Peer* FindPeer(NodeId node) const;
  uint64_t SessionOf(NodeId node) const;

  void OnNodeLost(NodeId node);
  void Flush();

 private:
  Cluster& cluster_;
  std::map<NodeId, internal::FromHeadItems> items_;
  internal::FromHead undeliverable_;
  mutable absl::node_hash_map<NodeId, internal::Peer> peers_;
};

// The workers that have asked to hear of something, each for as long as that session lasts. So the
// loss of a node costs nothing for each thing that it watched.
class Audience {
 public:
  void Add(NodeId node, const Mail& mail);
  void Remove(NodeId node) { sessions_.erase(node); }
  void Tell(Mail& mail, absl::FunctionRef<void(internal::FromHead&)> write) const;

 private:
  absl::btree_map<NodeId, uint64_t> sessions_;

  // Sessions that are over are dropped when there are this many in all.
  size_t next_sweep_ = 0;
};

// Changes to what the next head will find.
class Rows {
 public:
  enum class Kind : char {
    kJob = 'j',
    kActor = 'a',
    kGroup = 'g',
    kTasks = 't',
    kObject = 'o',
    kServing = 's',
    kAutoscaler = 'n',
  };

  // A private head has no successor, and so keeps nothing.
  explicit Rows(bool keep) : keep_(keep) {}

  void Put(Kind kind, const std::string& id,
           absl::FunctionRef<void(internal::RuntimeRecord&)> write);
  void Put(Kind kind, const std::string& id, const internal::RuntimeRecord& record);
  void Erase(Kind kind, const std::string& id);

  // What is sent in this step waits until every change so far would survive a power cut.
  void Sync() { sync_ = keep_; }

  void Flush(internal::StoreBatch& batch);

 private:
  const bool keep_;
  bool sync_ = false;
  absl::btree_map<std::string, std::string> changed_;
};

internal::LeaseRecord ToRecord(LeaseId lease, const Allocation& allocation);
Allocation ToAllocation(const internal::LeaseRecord& record);

}  // namespace covey::head
