#pragma once

#include <cstdint>

#include "common/object_id.h"
#include "covey/internal/session.pb.h"

namespace covey::worker {

// What the runtime asks of its shell. Nothing here waits, and only DrainOutput calls the runtime
// before it returns.
class World {
 public:
  virtual ~World() = default;

  // As in worker/session/sessions.h.
  virtual void Send(ProcessId process, const internal::ToProcess& message) = 0;
  virtual bool IsBackedUp(ProcessId process) const = 0;

  // As in worker/process/executors.h. Start opens the process's session too.
  virtual void Start(ProcessId process, JobId job, const internal::Environment& environment) = 0;
  virtual void Kill(ProcessId process) = 0;
  virtual bool HasChildren(ProcessId process) = 0;
  virtual void DrainOutput(ProcessId process) = 0;
  virtual void EndJob(JobId job) = 0;

  // As in worker/store/store.h. The first two are answered through Runtime::OnStored.
  virtual void Allocate(uint64_t ticket, BlobId blob, uint64_t size) = 0;
  virtual void Open(uint64_t ticket, const internal::Blob& blob) = 0;
  virtual void Seal(BlobId blob) = 0;
  virtual void Unpin(BlobId blob) = 0;
  virtual void Drop(BlobId blob) = 0;

  // Passes the call to whichever head answers, and the answer to ExperimentCalls::OnAnswer.
  virtual void Ask(uint64_t ticket, internal::ExperimentCall call) = 0;
  virtual void CancelAsk(uint64_t ticket) = 0;

  // Starts or goes on taking HTTP requests, or with null stops. Answered through
  // Gateway::OnListening.
  virtual void Listen(uint64_t number, const v1::HttpOptions* options) = 0;

  // As OnPiece and OnBroken in common/http/http_server.h.
  virtual void Respond(uint64_t ticket, internal::HttpPiece piece, bool is_last) = 0;
  virtual void BreakResponse(uint64_t ticket) = 0;

  // Gives the head this node's copy of the blob. A failure goes to Runtime::OnNotUploaded.
  virtual void Upload(ObjectId object, BlobId blob) = 0;

  // Adds a process's lines to the worker's own log.
  virtual void Log(internal::Output output) = 0;

  // As in worker/link/peer_links.h.
  virtual void WakePeer(const internal::Peer& peer) = 0;
  virtual void ForgetPeer(NodeId node) = 0;
};

}  // namespace covey::worker
