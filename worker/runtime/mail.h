#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include "common/reliable_stream.h"
#include "covey/internal/directory.pb.h"
#include "covey/internal/peer.pb.h"
#include "worker/runtime/world.h"

namespace covey::worker {

// All that the runtime has to say, gathered until Flush, so that each listener gets whatever is
// waiting in one message. It keeps the streams to the head and to other workers.
//
// `bytes` is roughly what the caller will add, by which messages are kept to about a megabyte. The
// reference is good until the next call.
class Mail {
 public:
  Mail(NodeId self, World& world);

  NodeId self() const { return NodeId{self_.node()}; }
  const internal::Peer& self_peer() const { return self_; }
  void SetAddress(const std::string& address) { self_.set_address(address); }

  internal::ToProcess& ToProcess(ProcessId process, size_t bytes = 0);
  internal::ToHead& ToHead(size_t bytes = 0);

  // `node` may be this one. Another is reached once it has been introduced or has sent a parcel.
  internal::PeerItem& ToPeer(NodeId node, size_t bytes = 0);
  void Introduce(const internal::Peer& peer);

  // Swaps `items`, which must be empty, for those that this worker has sent itself.
  void TakeOwnItems(internal::PeerItems& items) { items.Swap(&own_items_); }

  void Flush();

  // Forgets all that was for the head, and starts a new stream.
  void StartSession(uint64_t epoch);
  ReliableStream& head_stream() { return head_.stream; }

  // Null for a worker that it does not know.
  ReliableStream* FindStream(NodeId node);
  std::vector<NodeId> Peers() const;

  enum class Arrival { kNothing, kPayload, kReset };

  // After kReset, the other worker has given up all that was between them. Pass the parcel again.
  Arrival Receive(const internal::Peer& from, const internal::Parcel& parcel);

  // The link to that worker has broken, so what is not acknowledged is sent again.
  void Rewind(NodeId node);

  // Gives up all that was between this worker and that one. Parcels that are on their way are
  // dropped.
  void Reset(NodeId node);

  // The same, and in time forgets that worker, unless it returns.
  void OnNodeLost(NodeId node);

  // Stands for all that has been said to other workers so far. It has arrived once each of them has
  // acknowledged its part, or been given up.
  using Mark = std::vector<std::pair<NodeId, uint64_t>>;
  Mark MarkForPeers() const;
  bool HasArrived(const Mark& mark) const;

  // Call once a second. Returns the workers that it has given up, after long silence.
  std::vector<NodeId> Tick();

  // Whether it has given that worker up, and not heard from it since.
  bool IsOutOfReach(NodeId node) const;

 private:
  template <typename Items>
  struct Channel {
    ReliableStream stream;
    Items draft;
    size_t draft_bytes = 0;

    // In all of its epochs.
    uint64_t sealed_bytes = 0;

    auto& Add(size_t bytes);
    void Seal();
  };

  struct PeerChannel : Channel<internal::PeerItems> {
    internal::Peer peer;

    // While it has been heard in this epoch, the link is tested now and then, so that both ends
    // notice when it fails.
    bool heard = false;
    bool lost = false;
    bool out_of_reach = false;
    int idle_ticks = 0;

    void Restart(uint64_t epoch);
  };

  struct Letter {
    internal::ToProcess message;
    size_t bytes = 0;
  };

  PeerChannel& ChannelTo(NodeId node);

  internal::Peer self_;
  World& world_;
  absl::node_hash_map<ProcessId, Letter> letters_;
  std::vector<ProcessId> addressees_;
  internal::PeerItems own_items_;
  Channel<internal::ToHeadItems> head_;
  std::map<NodeId, PeerChannel> peers_;
  absl::btree_set<NodeId> peers_to_flush_;
};

}  // namespace covey::worker
