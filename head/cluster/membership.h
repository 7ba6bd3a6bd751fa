#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "common/clock.h"
#include "common/ids.h"
#include "common/reliable_stream.h"
#include "common/status.h"
#include "head/cluster/effects.h"

namespace covey::head {

struct Node {
  internal::NodeRecord record;

  // None while it is not connected.
  LinkId link{};
  Instant last_heard;
  uint64_t last_message = 0;

  // Its session, whose number is the stream's epoch.
  ReliableStream stream;

  // As of its last heartbeat.
  int64_t stored_bytes = 0;

  // When its time limit has it drain.
  Instant end = kNever;

  // Set while it is lost.
  std::optional<std::string> lost_reason;

  // It is lost only because nothing has been heard of it.
  bool fell_silent = false;

  // How often to try a port that has not answered yet.
  int probes_left = 0;

  // It has been told to shut down, and it says that it does.
  bool told_to_drain = false;
  bool draining = false;

  // See Heartbeat.memory_shortage.
  std::string memory_shortage;

  // It runs processes whose leases no longer count.
  bool has_superseded_work = false;

  // After it has failed to start a process, it gets no work until `quarantine_end`.
  std::optional<std::string> fault;
  int faults_in_a_row = 0;
  Instant quarantine_end;

  NodeId id() const { return NodeId{record.info().id()}; }
  std::string name() const;

  // Why it takes no new work, reading on from its name. Empty if it does.
  std::string ClosedReason() const;
};

// Which workers there are, and whether they are alive. It knows nothing of leases. Its times are
// those of a clock that stands still while the head is stalled. Not thread-safe.
class Membership {
 public:
  // `effects` must outlive this. Recorded nodes count as alive until they report or are lost.
  // Sessions and memberships are numbered up from `incarnation`.
  Membership(Duration node_timeout, const std::vector<internal::NodeRecord>& recorded,
             int last_number, uint64_t incarnation, Instant now, Effects& effects);

  // The node that `message` is from, after welcoming it if the message greets the head. Null if the
  // message is to be ignored. An error is final for the link.
  absl::StatusOr<Node*> Receive(LinkId link, const internal::WorkerMessage& message, Instant now);

  // The node whose link it was, if any.
  Node* OnLinkClosed(LinkId link);

  // The node, if this makes it lost.
  Node* OnProbed(NodeId id, bool accepted);

  // Takes this much off every node's silence, at the next Tick.
  void Excuse(Duration silence) { excused_ += silence; }

  // The nodes whose ClosedReason has changed, or that are newly lost.
  std::vector<Node*> Tick(Instant now);

  // How soon Tick must be called again.
  Duration TickInterval() const;

  void Lose(Node& node, std::string reason);
  void Quarantine(Node& node, const std::string& fault, Instant now);

  // Adds the node's parcels to the message, numbers it and queues it, if the node is connected.
  void Send(Node& node, internal::HeadMessage message);

  // Nodes do not move in memory. A lost one is dropped by a Tick an hour later.
  Node* Find(NodeId id);
  const Node* FindLive(NodeId id) const;

  // See covey.v1.DrainRequest.node. An error is for users.
  absl::StatusOr<Node*> FindNamed(const std::string& name);

  const std::map<NodeId, Node>& nodes() const { return nodes_; }

  void CheckInvariants() const;

 private:
  struct Link {
    NodeId node{};
    uint64_t last_sent = 0;
  };

  Duration HeartbeatInterval() const;
  void Greet(LinkId link, const internal::NodeInfo& info);
  void Disconnect(Node& node);
  void Probe(Node& node);

  const Duration node_timeout_;
  Effects& effects_;
  std::map<NodeId, Node> nodes_;
  absl::flat_hash_map<LinkId, Link> links_;
  int last_number_;
  uint64_t last_session_;
  Instant streams_ticked_;
  Duration excused_{};

  // Some node's port is being tried.
  bool probing_ = true;
};

}  // namespace covey::head
