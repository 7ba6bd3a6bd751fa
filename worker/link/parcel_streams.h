#pragma once

#include <memory>

#include <absl/container/flat_hash_map.h>

#include "covey/internal/peer_service.pb.h"
#include "worker/link/peer_calls.h"
#include "worker/link/peer_links.h"

namespace covey::worker {

// Both ends of Peers.Exchange. The methods are those of PeerLinks.
class ParcelStreams {
 public:
  using IncomingCall = DuplexCall<internal::PeerMessage, internal::PeerMessage>;

  explicit ParcelStreams(PeerCalls& calls) : calls_(calls) {}

  void Attach(PeerLinks::Listener& listener) { listener_ = &listener; }
  void Wake(const internal::Peer& peer);

  // After these, the listener hears no more of the streams, which `calls` is to cancel.
  void Forget(NodeId node);
  void Close();

  absl::Status Serve(IncomingCall& call);

 private:
  struct Link;

  std::shared_ptr<Link> LinkTo(const internal::Peer& peer);
  void Rouse(const std::shared_ptr<Link>& link);
  void KeepDialling(const std::shared_ptr<Link>& link);
  absl::Status Dial(const std::shared_ptr<Link>& link);

  template <typename AnyCall>
  void Converse(const std::shared_ptr<Link>& link, AnyCall& call, internal::PeerMessage message);

  PeerCalls& calls_;
  PeerLinks::Listener* listener_ = nullptr;
  absl::flat_hash_map<NodeId, std::shared_ptr<Link>> links_;
  FiberGroup diallers_;
};

}  // namespace covey::worker
