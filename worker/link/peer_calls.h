#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include "common/ids.h"
#include "common/rpc/server.h"
#include "covey/internal/work.pb.h"

namespace covey::worker {

// What streams of parcels and transfers of blobs share: who this worker is, and its calls with
// other workers, in both directions. Used on one loop.
class PeerCalls {
 public:
  // While it exists, `cancel` is called if that worker is forgotten or all calls are ended.
  class Scope {
   public:
    Scope(PeerCalls& calls, NodeId node, std::function<void()> cancel)
        : calls_(calls), entry_(calls.open_.emplace(calls.open_.end(), node, std::move(cancel))) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { calls_.open_.erase(entry_); }

   private:
    PeerCalls& calls_;
    std::list<std::pair<NodeId, std::function<void()>>>::iterator entry_;
  };

  // Whether a call that is meant for the worker `to` may be served here.
  absl::Status Admit(uint64_t to) const {
    if (!active()) return absl::UnavailableError("the worker is not part of a cluster");
    if (to != self->node()) return absl::UnavailableError("another worker has that address now");
    return absl::OkStatus();
  }

  // Those with `node`, or all.
  void Cancel(std::optional<NodeId> node) {
    for (const auto& [peer, cancel] : open_) {
      if (!node || peer == *node) cancel();
    }
  }

  bool active() const { return self && !closed; }

  bool Await(absl::FunctionRef<void(void*)> start) const { return server->queue().Await(start); }

  std::shared_ptr<grpc::Channel> ChannelTo(const internal::Peer& peer) const {
    return OpenChannel(AddressOf(peer), trust);
  }

  // A worker that is known by a loopback address is on the head's host. One that is not finds it
  // where it finds the head.
  std::string AddressOf(const internal::Peer& peer) const {
    const absl::StatusOr<Address> theirs = ParseAddress(peer.address(), 0);
    const absl::StatusOr<Address> own = ParseAddress(self->address(), 0);
    const absl::StatusOr<Address> heads = ParseAddress(head, 0);
    if (!theirs.ok() || !own.ok() || !heads.ok() || !theirs->IsLoopback() || own->IsLoopback()) {
      return peer.address();
    }
    return Address{heads->host, theirs->port}.ToString();
  }

  void Authorize(grpc::ClientContext& context) const {
    covey::Authorize(context, keyring->tokens().current);
  }

  // From Listen on.
  Server* server = nullptr;
  std::shared_ptr<const Keyring> keyring;

  Trust trust;
  std::string head;

  // From Attach on.
  std::optional<internal::Peer> self;

  bool closed = false;

 private:
  std::list<std::pair<NodeId, std::function<void()>>> open_;
};

}  // namespace covey::worker
