#pragma once

#include <functional>
#include <memory>
#include <string>

#include "covey/internal/peer_service.grpc.pb.h"
#include "worker/link/blob_transfers.h"
#include "worker/link/parcel_streams.h"
#include "worker/link/peer_links.h"

namespace covey::worker {

// A worker's port, and the Peers service at both its ends.
class GrpcPeerLinks final : public PeerLinks {
 public:
  // A worker that has sent nothing for `silence_limit`, though it should have, is out of reach.
  explicit GrpcPeerLinks(Duration silence_limit = std::chrono::seconds(20))
      : silence_limit_(silence_limit) {}

  ~GrpcPeerLinks() override { Close(); }

  // Call once, before Attach. The server lasts as long as this.
  absl::StatusOr<Server*> Listen(const Address& address,
                                 const std::shared_ptr<const Keyring>& keyring) {
    COVEY_ASSIGN_OR_RETURN(server_, Server::Listen(address, keyring, {&service_}, silence_limit_));
    server_->Handle(service_, &Service::RequestExchange,
                    std::bind_front(&ParcelStreams::Serve, &parcels_));
    server_->Handle(service_, &Service::RequestPull,
                    std::bind_front(&BlobTransfers::Serve, &blobs_));
    calls_.keyring = keyring;
    return calls_.server = server_.get();
  }

  // Beyond loopback, it calls only workers whose certificates this one has signed.
  void SetAuthority(const std::string& certificate) { calls_.trust.authority = certificate; }

  // The address by which this worker reaches its head.
  void SetHead(const std::string& address) { calls_.head = address; }

  void Attach(Listener& listener, Store& store, const internal::Peer& self) override {
    parcels_.Attach(listener);
    blobs_.Attach(store);
    calls_.self = self;
  }

  void Wake(const internal::Peer& peer) override { parcels_.Wake(peer); }

  absl::Status Pull(const internal::Peer& from, BlobId blob, absl::Span<char> into) override {
    return blobs_.Pull(from, blob, into);
  }

  void Forget(NodeId node) override {
    parcels_.Forget(node);
    blobs_.Forget(node);
    calls_.Cancel(node);
  }

  void Close() override {
    calls_.closed = true;
    parcels_.Close();
    calls_.Cancel(std::nullopt);
    if (server_) server_->Stop();
    blobs_.AwaitUnpins();
  }

 private:
  using Peers = internal::Peers;
  using Service = Peers::WithRawMethod_Pull<Peers::WithAsyncMethod_Exchange<Peers::Service>>;

  const Duration silence_limit_;
  Service service_;
  std::unique_ptr<Server> server_;
  PeerCalls calls_;
  ParcelStreams parcels_{calls_};
  BlobTransfers blobs_{calls_, silence_limit_};
};

}  // namespace covey::worker
