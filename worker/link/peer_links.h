#pragma once

#include <memory>
#include <string>

#include "common/ids.h"
#include "common/reliable_stream.h"
#include "covey/internal/work.pb.h"
#include "worker/store/store.h"

namespace covey::worker {

// A worker's gRPC with other workers: streams of parcels, and blobs. It promises nothing of
// delivery; common/reliable_stream.h does. Used on one loop. See HeadLink::peers.
class PeerLinks : public Store::Source {
 public:
  // Called on the loop, never from within Wake or Forget; must not wait.
  class Listener {
   public:
    virtual ~Listener() = default;

    virtual void OnParcels(const internal::Peer& from, const ReliableStream::Parcels& parcels) = 0;

    // A stream to that worker has broken, so what was written to it may be lost.
    virtual void OnLinkBroken(NodeId node) = 0;

    // Asked after each Wake, once a stream to that worker can take a message.
    virtual void TakeParcels(NodeId node, ReliableStream::Parcels& parcels) = 0;
  };

  // Call once the head has said where this worker is, and at most once. Until then other workers'
  // calls are turned away. The listener and the store must last until Close has returned.
  virtual void Attach(Listener& listener, Store& store, const internal::Peer& self) = 0;

  // There is something for `peer`. If no stream is open, in either direction, one is opened, with
  // pauses between tries. Does not wait.
  virtual void Wake(const internal::Peer& peer) = 0;

  // That worker is lost: its streams are closed, and pulls from it fail at once. Nothing is
  // remembered, so it may come back. Does not wait.
  virtual void Forget(NodeId node) = 0;

  // Closes the worker's port, ends every call, in both directions, and waits until none uses the
  // listener or the store. That takes up to 20 s if a worker has frozen in mid-transfer: gRPC ends
  // no write until the kernel gives the connection up.
  virtual void Close() = 0;
};

}  // namespace covey::worker
