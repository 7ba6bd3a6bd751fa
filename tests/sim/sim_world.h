#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "tests/sim/sim_process.h"
#include "worker/runtime/runtime.h"

namespace covey::sim {

// A real runtime, over simulated processes and a store that has no bytes.
class SimWorld final : worker::World {
 public:
  // `has_blob` says whether a node can be reached and has the blob.
  SimWorld(int index, worker::Core& core, SimPrograms& programs, Instant now,
           std::function<bool(NodeId, BlobId)> has_blob);

  worker::Runtime& runtime() { return runtime_; }

  void StartDriver(const Body& main);
  void KillDrivers();

  // The nth of its processes that are not drivers, if there are any.
  void KillExecutor(size_t n);

  // The nth of all its processes, as by SIGSTOP.
  void Pause(size_t n, Instant until);

  void BreakLinkTo(NodeId node);

  // An HTTP request, whose ticket it returns. `on_response` is called once, with a status of 0 if
  // the response breaks off, and is dropped if the node dies. Crashes on a second response.
  using OnResponse = std::function<void(const internal::HttpPiece&)>;
  uint64_t Fetch(const std::string& path, const std::string& body, OnResponse on_response);
  void HangUp(uint64_t ticket);

  // Lets every process run. False if nothing happened.
  bool Run(Instant now);
  Instant NextEvent() const;

  // The runtime has asked for something since the last Run.
  bool stirred() const { return stirred_; }

  // Given each call to the head's experiments. See World::Ask.
  std::function<void(uint64_t ticket, internal::ExperimentCall)> on_ask;

  // Given each order to upload a blob, which stays until EndUpload.
  std::function<void(ObjectId, BlobId)> on_upload;
  void EndUpload(ObjectId object, BlobId blob, const absl::Status& status);

  // Faults of the node: no process starts, and its store and disk take nothing more.
  bool cannot_start = false;
  bool store_is_full = false;

  // The workers for which it has parcels.
  std::set<NodeId> TakeWoken() { return std::exchange(woken_peers_, {}); }

  bool HasBlob(BlobId blob) const { return blobs_.contains(blob) && blobs_.at(blob).sealed; }
  size_t blobs() const { return blobs_.size(); }
  size_t processes() const { return processes_.size(); }

 private:
  struct Process {
    std::unique_ptr<SimProcess> program;
    bool is_driver = false;
    bool killed = false;
    std::optional<Instant> paused_until;

    // By its own worker.
    bool stopped = false;

    bool never_started = false;
  };

  struct Blob {
    int pins = 0;
    bool sealed = false;
    bool dropped = false;
  };

  void Send(ProcessId process, const internal::ToProcess& message) override;
  bool IsBackedUp(ProcessId /*process*/) const override { return false; }
  void Start(ProcessId process, JobId job, const internal::Environment& environment) override;
  void Kill(ProcessId process) override;
  bool HasChildren(ProcessId /*process*/) override { return false; }
  void DrainOutput(ProcessId /*process*/) override {}
  void EndJob(JobId /*job*/) override {}
  void Allocate(uint64_t ticket, BlobId blob, uint64_t size) override;
  void Open(uint64_t ticket, const internal::Blob& blob) override;
  void Seal(BlobId blob) override { blobs_.at(blob).sealed = true; }
  void Unpin(BlobId blob) override;
  void Drop(BlobId blob) override;
  void Ask(uint64_t ticket, internal::ExperimentCall call) override {
    on_ask(ticket, std::move(call));
  }
  void CancelAsk(uint64_t /*ticket*/) override {}
  void Listen(uint64_t number, const v1::HttpOptions* options) override;
  void Respond(uint64_t ticket, internal::HttpPiece piece, bool is_last) override;
  void BreakResponse(uint64_t ticket) override { Respond(ticket, {}, true); }
  void Upload(ObjectId object, BlobId blob) override;
  void Log(internal::Output /*output*/) override {}
  void WakePeer(const internal::Peer& peer) override { woken_peers_.insert(NodeId{peer.node()}); }
  void ForgetPeer(NodeId /*node*/) override {}

  const int index_;
  SimPrograms& programs_;
  const std::function<bool(NodeId, BlobId)> has_blob_;
  worker::Runtime runtime_;
  std::map<ProcessId, Process> processes_;
  std::map<BlobId, Blob> blobs_;
  std::vector<std::function<void()>> store_work_;
  std::set<NodeId> woken_peers_;
  bool stirred_ = false;

  // By ticket. Null once the client has hung up.
  std::map<uint64_t, OnResponse> clients_;
  uint64_t last_ticket_ = 0;
};

}  // namespace covey::sim
