#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/address.h"
#include "covey/internal/link.pb.h"
#include "covey/internal/tuning.pb.h"
#include "worker/link/peer_links.h"
#include "worker/process/runner.h"

namespace covey::worker {

// A worker's gRPC: its stream to the head, its transfers, and its own port. It pulls blobs from the
// head and from other workers alike. Used on one loop.
class HeadLink : public Runner::Transfers, public Store::Source {
 public:
  // The worker's end of the stream. Called on the loop; must not wait.
  class Peer {
   public:
    virtual ~Peer() = default;
    virtual void OnConnected() = 0;
    virtual void OnMessage(const internal::HeadMessage& message) = 0;

    // Asked whenever the stream can take a message, and after each Wake.
    virtual std::optional<internal::WorkerMessage> TakeMessage() = 0;
  };

  // From where the worker's own port takes calls.
  enum class Reach {
    kLoopback,

    // From wherever its address can be reached, once a head has given it a certificate.
    kAnywhere,

    // The same, and while its head listens on every interface, so does it.
    kLikeItsHead,
  };

  static std::unique_ptr<HeadLink> Create();

  // The links to other workers, which share this one's port and token. They last as long as this.
  virtual PeerLinks& peers() = 0;

  // Opens the worker's own port, and returns its number. It closes with `peers`, which is
  // how the head tells a worker that is gone from one that is out of reach. It takes no call until
  // Join.
  virtual absl::StatusOr<int> Listen(const Address& address, Reach reach) = 0;

  // After Listen. Connects, and carries messages until the stream ends. Returns why it did:
  // PERMISSION_DENIED if it does not trust the head. A token that a rotation brought takes the
  // place of `token`, until that has changed and a head refuses the other.
  virtual absl::Status Join(const std::string& address, const std::string& token, Peer& peer) = 0;

  // The peer may have something to send.
  virtual void Wake() = 0;

  // Waits for a head's answer, asking again for as long as there is none. Nothing after CancelAsk
  // with the same `ticket`, or Close.
  virtual std::optional<internal::ExperimentAnswer> Ask(uint64_t ticket,
                                                        const internal::ExperimentCall& call) = 0;
  virtual void CancelAsk(uint64_t ticket) = 0;

  // Gives the head the bytes of a blob that it asked for. It tries for a while if the link breaks.
  virtual absl::Status StoreBlob(ObjectId object, BlobId blob, absl::string_view bytes) = 0;

  // Ends every call, and makes later ones fail. They must return before this is destroyed.
  virtual void Close() = 0;
};

}  // namespace covey::worker
