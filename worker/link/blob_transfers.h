#pragma once

#include <memory>

#include <absl/container/flat_hash_map.h>
#include <grpcpp/support/byte_buffer.h>

#include "covey/internal/peer_service.pb.h"
#include "worker/link/peer_calls.h"
#include "worker/store/store.h"

namespace covey::worker {

// Both ends of Peers.Pull. Its chunks are encoded and decoded here, because Protobuf would copy
// each once more at each end: they are sent from shared memory, and read straight into place.
class BlobTransfers {
 public:
  // A pull fails once the other worker has sent nothing for `silence_limit`.
  BlobTransfers(PeerCalls& calls, Duration silence_limit)
      : calls_(calls), silence_limit_(silence_limit) {}

  void Attach(Store& store) { store_ = &store; }

  // See Store::Source.
  absl::Status Pull(const internal::Peer& from, BlobId blob, absl::Span<char> into);

  // Closes the connection to that worker, once `calls` has cancelled the pulls on it.
  void Forget(NodeId node) { connections_.erase(node); }

  absl::Status Serve(grpc::ByteBuffer& encoded_request, WriteCall<grpc::ByteBuffer>& call);

  // Once the server has stopped: waits until gRPC has let go of the store's bytes.
  void AwaitUnpins() { unpins_.Join(); }

 private:
  struct Connection {
    std::shared_ptr<grpc::Channel> channel;

    // On any pull, so that one which waits its turn on a slow network is not given up.
    Instant last_heard;
  };

  absl::Status Receive(Connection& connection, grpc::ClientContext& context,
                       const internal::PullRequest& request, absl::Span<char> into);
  absl::StatusOr<grpc::Slice> Borrow(BlobId blob, WriteCall<grpc::ByteBuffer>& call);

  PeerCalls& calls_;
  const Duration silence_limit_;
  Store* store_ = nullptr;
  absl::flat_hash_map<NodeId, std::shared_ptr<Connection>> connections_;
  FiberGroup unpins_;
};

}  // namespace covey::worker
