#pragma once

#include <optional>
#include <vector>

#include "worker/runtime/parts.h"
#include "worker/runtime/processes.h"

namespace covey::worker {

// A worker's decisions about tasks, actors, objects, requests and functions' trials, with no I/O.
// Events go in, in any number, and then Flush carries them through and sends each listener one
// message. The daemon and the simulator drive the same class. Not thread-safe.
//
// It stands in front of the core: the link to the head, and the core's actions, pass through it.
class Runtime {
 public:
  // `core` and `world` must outlive this. `seed` is random.
  Runtime(Core& core, World& world, Instant now, uint64_t seed);

  // Call before each event.
  void SetTime(Instant now) { parts_.timers.SetTime(now); }

  Processes& processes() { return processes_; }
  BlobAccess& blobs() { return parts_.blobs; }
  ExperimentCalls& experiments() { return parts_.experiments; }
  ExecutorTable& executors() { return parts_.executors; }
  const ExecutorTable& executors() const { return parts_.executors; }
  Trials& trials() { return parts_.trials; }
  Gateway& gateway() { return parts_.caller.gateway(); }

  // Answers World::Upload.
  void OnNotUploaded(ObjectId object, const absl::Status& why);

  // What a process that runs calls prints. See Executors::Listener.
  void OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes);
  bool WantsOutput(ProcessId process);

  // The runner. In place of the core's.
  void OnWarning(LeaseId lease, absl::string_view text);
  void OnExit(LeaseId lease, internal::Exit exit);

  // The head. In place of the core's OnMessage and TakeMessage.
  void OnHeadMessage(const internal::HeadMessage& message);
  std::optional<internal::WorkerMessage> TakeHeadMessage();

  // Other workers. See PeerLinks::Listener.
  void OnParcels(const internal::Peer& from, const ReliableStream::Parcels& parcels);
  void OnLinkBroken(NodeId node);
  void TakeParcels(NodeId node, ReliableStream::Parcels& parcels);

  // Also runs what is due. Returns the actions that are for the runner.
  std::vector<Action> Flush();
  Instant NextFlush() const;

  // Where others reach this worker. No address until the head has said.
  const internal::Peer& self() const { return parts_.mail.self_peer(); }

  // It has no process, no call and no object.
  bool IsEmpty() const;

  void CheckInvariants() const;

 private:
  bool Perform(Action& action);
  bool Start(Action& action);
  void OnWelcome(const internal::Welcome& welcome);
  void OnHeadItem(internal::FromHead& item);
  void OnServingOrder(const internal::ServingOrder& order);
  void OnPeerItem(NodeId from, internal::PeerItem& item);
  void OnPeerGone(NodeId node, const std::string& why, bool is_lost);
  bool Propagate();
  void Tick();

  Parts parts_;
  Processes processes_;
  std::optional<uint64_t> membership_;
  uint64_t ticks_ = 0;

  // Kept for their memory.
  internal::PeerItems own_items_;
  internal::PeerItems peer_items_;
};

}  // namespace covey::worker
