#pragma once

#include <deque>
#include <memory>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/loop.h"
#include "worker/link/head_link.h"
#include "worker/process/executors.h"
#include "worker/replica_log.h"
#include "worker/runtime/runtime.h"
#include "worker/session/sessions.h"
#include "worker/store/store.h"
#include "worker/web_shell.h"

namespace covey::worker {

// Joins the runtime to its sockets, processes, store, head and peers. Used on one loop.
class RuntimeShell final : World, Sessions::Listener, Executors::Listener, PeerLinks::Listener {
 public:
  // `changed` is notified after each event, and its owner should then call Flush. All but the store
  // must outlive this.
  RuntimeShell(Core& core, std::unique_ptr<Store> store, Executors& executors, HeadLink& link,
               Event& changed);

  // Call after the link's Close, and before this is destroyed. Kills every process that runs calls,
  // and waits until they are gone. Events may still come, and lead to nothing.
  void Close();

  // See Sessions::Listen.
  absl::StatusOr<std::string> Listen() { return sessions_->Listen(); }

  void OnHeadMessage(const internal::HeadMessage& message);
  std::optional<internal::WorkerMessage> TakeHeadMessage() { return runtime_.TakeHeadMessage(); }

  // The runtime, for one event.
  Runtime& Change();

  const std::map<ProcessId, Executor>& executors() const { return runtime_.executors().all(); }

  // How much memory the object store takes.
  int64_t StoreResidentBytes() const;

  // Frees the HTTP port for good. False while requests that came before are being answered.
  bool DrainHttp() { return web_->Drain(); }

  // As in Runtime.
  std::vector<Action> Flush();
  Instant NextFlush() const { return runtime_.NextFlush(); }

 private:
  // The worker itself, when it reads an attachment.
  static constexpr ProcessId kSelf{0};

  // World.
  void Send(ProcessId process, const internal::ToProcess& message) override;
  bool IsBackedUp(ProcessId process) const override { return sessions_->IsBackedUp(process); }
  void Start(ProcessId process, JobId job, const internal::Environment& environment) override;
  void Kill(ProcessId process) override { executors_.Kill(process); }
  bool HasChildren(ProcessId process) override { return executors_.HasChildren(process); }
  void DrainOutput(ProcessId process) override { executors_.DrainOutput(process); }
  void EndJob(JobId job) override { executors_.EndJob(job); }
  void Allocate(uint64_t ticket, BlobId blob, uint64_t size) override;
  void Open(uint64_t ticket, const internal::Blob& blob) override;
  void Seal(BlobId blob) override { store_->Seal(blob); }
  void Unpin(BlobId blob) override { store_->Unpin(blob); }
  void Drop(BlobId blob) override { store_->Drop(blob); }
  void Ask(uint64_t ticket, internal::ExperimentCall call) override;
  void CancelAsk(uint64_t ticket) override;
  void Listen(uint64_t number, const v1::HttpOptions* options) override;
  void Respond(uint64_t ticket, internal::HttpPiece piece, bool is_last) override;
  void BreakResponse(uint64_t ticket) override;
  void Upload(ObjectId object, BlobId blob) override;
  void Log(internal::Output output) override { log_.Add(std::move(output)); }
  void WakePeer(const internal::Peer& peer) override { peers_.Wake(peer); }
  void ForgetPeer(NodeId node) override { peers_.Forget(node); }

  // Sessions::Listener.
  ProcessId OnDriver() override { return Change().processes().AddDriver(); }
  void OnMessage(ProcessId process, internal::FromProcess& message) override;
  void OnClosed(ProcessId process, const absl::Status& why) override;
  void OnRoom(ProcessId /*process*/) override { changed_.Notify(); }

  // Executors::Listener.
  void OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes) override;
  bool WantsOutput(ProcessId process) override { return runtime_.WantsOutput(process); }
  void OnExit(ProcessId process, internal::Exit exit) override;
  absl::Status ReadAttachment(ObjectId object,
                              absl::FunctionRef<absl::Status(absl::string_view)> use) override;

  // PeerLinks::Listener.
  void OnParcels(const internal::Peer& from, const ReliableStream::Parcels& parcels) override;
  void OnLinkBroken(NodeId node) override { Change().OnLinkBroken(node); }
  void TakeParcels(NodeId node, ReliableStream::Parcels& parcels) override;

  void RunUploads();

  const std::unique_ptr<Store> store_;
  Executors& executors_;
  HeadLink& link_;
  PeerLinks& peers_;
  Event& changed_;
  Runtime runtime_;
  const std::unique_ptr<Sessions> sessions_;
  ReplicaLog log_;

  // Null after Close.
  std::unique_ptr<WebShell> web_;

  // To its own requests, by number.
  absl::flat_hash_map<uint64_t, internal::Reply> replies_;
  uint64_t last_request_ = 0;
  Condition replied_;

  // Tickets whose fibers have yet to start.
  absl::flat_hash_set<uint64_t> unasked_;

  // One at a time, since each pins its blob. The first is under way.
  std::deque<std::pair<ObjectId, BlobId>> uploads_;

  bool closing_ = false;
  FiberGroup fibers_;
};

}  // namespace covey::worker
