#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>

#include "common/clock.h"
#include "common/ids.h"
#include "common/status.h"
#include "covey/internal/link.pb.h"
#include "worker/core/report_queue.h"
#include "worker/output/output_reader.h"

namespace covey::worker {

// What the worker's core asks its shell to do to a lease's processes.
struct Action {
  enum class Kind { kStart, kTerminate, kKill };

  Kind kind;
  LeaseId lease;

  // For kStart.
  internal::Launch launch;
  internal::Grant grant;
};

// All of a worker's decisions, with no I/O: events go in; actions and messages come out. It is the
// authority on what runs here, and goes on without the head. The daemon and the simulator drive the
// same class. Not thread-safe.
class Core {
 public:
  // `preset` names the thread variables that the worker's own environment sets.
  Core(internal::NodeInfo node, std::vector<std::string> preset);

  // The link to the head. No message of an earlier link may follow OnConnected.
  void OnConnected();
  void OnDisconnected();
  void OnMessage(const internal::HeadMessage& message, Instant now);

  // The processes. See Runner::Listener.
  void OnStarted(LeaseId id, Instant now);
  void OnOutput(LeaseId id, absl::string_view bytes, Instant now);
  void OnTreeGone(LeaseId id);
  void OnExit(LeaseId id, internal::Exit exit);

  // False while so much of the lease's output waits for the head that its program should wait too.
  bool WantsOutput(LeaseId id) const;

  // Call at NextTick, or at any time before.
  void Tick(Instant now);
  Instant NextTick() const;

  // Stops every lease and refuses new ones. A second call kills, and waits for no acknowledgement.
  void Drain(Instant now);

  bool draining() const { return draining_; }

  // It was told to drain, no process is left, and the head has every report or is out of reach.
  bool Drained() const;

  std::vector<Action> TakeActions() { return std::exchange(actions_, {}); }

  // All that is waiting for the head, if anything is. The shell asks only when the link can take a
  // message, so nothing piles up behind a slow one.
  // With `has_parcels` there is a message in any case, once the head has welcomed the link.
  std::optional<internal::WorkerMessage> TakeMessage(bool has_parcels = false);

  // For the next heartbeat, which comes at once if the head would otherwise think an empty store
  // used.
  void SetStoredBytes(int64_t bytes);

  // See ConfineToGrant.
  absl::Status Confine(const internal::Grant& grant, internal::Program& program) const;

  const internal::NodeInfo& node() const { return node_; }

  // What the head calls this node. Empty until it has welcomed the present link.
  const std::string& name() const { return name_; }

  void CheckInvariants() const;

 private:
  struct Lease {
    enum class Phase { kRunning, kTerminating, kKilling, kEnded };

    ReportQueue reports;
    Phase phase = Phase::kRunning;

    // Absent once it has ended.
    std::optional<OutputReader> output;

    Duration timeout{};
    Duration grace{};

    // Its timeout, or the end of its grace period.
    Instant deadline = kNever;

    // Why it was first signalled.
    internal::Exit::Cause stop_cause = internal::Exit::STOPPED;
  };

  void Start(const internal::StartLease& start);
  void Refuse(LeaseId id, internal::Exit::Cause cause, absl::string_view error);
  void Stop(LeaseId id, Lease& lease, internal::Exit::Cause cause, bool force, Instant now);
  void Acknowledge(const internal::Ack& ack);
  void Beat(Instant now);
  bool HeadIsAway() const { return name_.empty() || unanswered_beats_ > 1; }
  void SetDeadline(LeaseId id, Lease& lease, Instant deadline);

  // Changes a lease's reports, and keeps `unsent_` and `bytes_in_flight_` true to them.
  template <typename Change>
  void ChangeReports(LeaseId id, Change change);

  const internal::NodeInfo node_;
  const std::vector<std::string> preset_;
  std::map<LeaseId, Lease> leases_;
  absl::btree_set<std::pair<Instant, LeaseId>> deadlines_;
  std::vector<Action> actions_;
  bool draining_ = false;
  bool drained_by_force_ = false;
  int64_t stored_bytes_ = 0;
  int64_t reported_bytes_ = 0;

  bool connected_ = false;
  std::string name_;
  uint64_t last_sent_ = 0;
  uint64_t last_received_ = 0;
  Duration heartbeat_interval_ = std::chrono::milliseconds(250);
  Instant next_heartbeat_;
  bool heartbeat_due_ = false;

  // Heartbeats in a row at which output was in flight, with no acknowledgement between them.
  int unanswered_beats_ = 0;

  // Leases with a draft, which are all sealed at `seal_time_`.
  absl::btree_set<LeaseId> drafts_;
  Instant seal_time_ = kNever;

  // Leases with a sealed report to send. They take turns, from the one after `last_served_`.
  absl::btree_set<LeaseId> unsent_;
  LeaseId last_served_{};
  size_t bytes_in_flight_ = 0;
};

}  // namespace covey::worker
