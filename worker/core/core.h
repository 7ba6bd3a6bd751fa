#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>

#include "common/clock.h"
#include "common/ids.h"
#include "common/status.h"
#include "covey/internal/link.pb.h"
#include "worker/core/action.h"
#include "worker/core/report_queue.h"
#include "worker/output/output_reader.h"

namespace covey::worker {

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
  void OnMetrics(LeaseId id, absl::string_view bytes, Instant now);
  void OnWarning(LeaseId id, absl::string_view text, Instant now);
  void OnPacked(LeaseId id, int upload, const absl::Status& status, Instant now);
  void OnUploaded(LeaseId id, int upload, const absl::Status& status, Instant now);
  int OnTreeGone(LeaseId id, const internal::Exit& exit);
  void OnExit(LeaseId id, internal::Exit exit);

  // What a function's trial reports: see FromProcess.report and Request.Report. The report is
  // taken. A request is answered by an action.
  void OnReport(LeaseId id, v1::Report& report, Instant now);
  void OnRequest(LeaseId id, uint64_t request, internal::Request::Report& body, Instant now);

  // Says what the date is at `now`, for the reports of commands.
  void SetDate(absl::Time date, Instant now);

  // False while so much of the lease's output waits for the head that its program should wait too.
  bool WantsOutput(LeaseId id) const { return HasRoom(leases_.at(id)); }

  // Call at NextTick, or at any time before.
  void Tick(Instant now);
  Instant NextTick() const;

  // Stops every lease and refuses new ones. A second call kills, and waits for no acknowledgement.
  void Drain(Instant now);

  // Has it drain at `time`, unless it does by then, and tells the head how long that is.
  void DrainAt(Instant time) { drain_time_ = time; }

  bool draining() const { return draining_; }
  bool drained_by_force() const { return drained_by_force_; }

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

  // See Heartbeat.memory_shortage. True if the head is to hear of it at once.
  bool SetMemoryShortage(const std::string& shortage);

  // For a command. `why` reads on from the trial's name.
  void KillForMemory(LeaseId id, const std::string& why, Instant now);

  // The `memory` that it was granted. 0 if there is no such lease.
  int64_t DeclaredBytes(LeaseId id) const;

  bool HasLeases() const { return !leases_.empty(); }

  // See ConfineToGrant.
  absl::Status Confine(const internal::Grant& grant, internal::Program& program) const;

  const internal::NodeInfo& node() const { return node_; }

  // What the head calls this node. Empty until it has welcomed the present link.
  const std::string& name() const { return name_; }

  void CheckInvariants() const;

 private:
  // A Request.Report that has no answer yet.
  struct Asking {
    internal::Reply reply;

    // Its checkpoint's number, until that is packed.
    int upload = 0;

    // The report's number, until it has its directive.
    std::optional<int64_t> awaited;
  };

  struct Lease {
    enum class Phase { kRunning, kTerminating, kKilling, kEnded };

    ReportQueue reports;
    Phase phase = Phase::kRunning;

    // Absent once it has ended.
    std::optional<OutputReader> output;
    std::unique_ptr<OutputReader> metrics_file;

    Duration timeout{};
    Duration grace{};
    int64_t declared_bytes = 0;

    // Its timeout, or the end of its grace period.
    Instant deadline = kNever;

    // Why it was first signalled.
    internal::Exit::Cause stop_cause = internal::Exit::STOPPED;

    // Why the attempt has failed, whatever its program makes of it.
    std::string failure;

    // Why it was killed, if that was for its memory.
    std::string memory_offence;

    // When it started, and when it last printed.
    Instant started;
    Instant heard;

    // The number of its last checkpoint, and those of a command's by their paths.
    int last_upload = 0;
    std::map<std::string, int> uploads_by_path;
    bool checkpoint_at_exit = false;
    Instant uploads_given_up = kNever;

    std::vector<Asking> asking;

    // A directive has had `stop`.
    bool told_to_stop = false;

    bool AwaitsDirective() const {
      return std::ranges::any_of(asking, [](const Asking& one) { return one.awaited.has_value(); });
    }
  };

  void Start(const internal::StartLease& start);
  void Refuse(LeaseId id, internal::Exit::Cause cause, absl::string_view error);
  void Stop(LeaseId id, Lease& lease, internal::Exit::Cause cause, bool force, Instant now);
  void OnStop(const internal::StopLease& stop, Instant now);
  void OnDeadline(LeaseId id, Lease& lease, Instant now);
  void Acknowledge(const internal::Ack& ack);
  void Beat(Instant now);
  bool HeadIsAway() const { return name_.empty() || unanswered_beats_ > 1; }
  void SetDeadline(LeaseId id, Lease& lease, Instant deadline);

  // In reporting.cc.
  void EndLines(LeaseId id, Lease& lease);
  void QueueLines(LeaseId id, Lease& lease);
  void QueueCheckpoint(LeaseId id, Lease& lease, v1::Report& report, std::string path);
  void OnCheckpointLine(LeaseId id, Lease& lease, v1::Report& report);
  void SealSoon(LeaseId id, Lease& lease, Instant now);
  void Release(LeaseId id, Lease& lease, int upload, ReportQueue::Remains remains);
  void Fail(LeaseId id, Lease& lease, absl::string_view why, Instant now);
  void OnDirective(LeaseId id, const internal::Directive& directive, Instant now);
  void Answer(LeaseId id, Lease& lease);
  bool HasRoom(const Lease& lease) const;
  bool IsHeldUp(const Lease& lease) const;

  // Changes a lease's reports, and keeps `unsent_` and `bytes_in_flight_` true to them.
  template <typename Change>
  void ChangeReports(LeaseId id, Change change) {
    ReportQueue& reports = leases_.at(id).reports;
    bytes_in_flight_ -= reports.bytes_in_flight();
    std::invoke(change, reports);
    bytes_in_flight_ += reports.bytes_in_flight();
    if (reports.HasUnsent()) {
      unsent_.insert(id);
    } else {
      unsent_.erase(id);
    }
  }

  const internal::NodeInfo node_;
  const std::vector<std::string> preset_;
  std::map<LeaseId, Lease> leases_;
  absl::btree_set<std::pair<Instant, LeaseId>> deadlines_;
  std::vector<Action> actions_;
  bool draining_ = false;
  bool drained_by_force_ = false;
  Instant drain_time_ = kNever;
  Instant last_tick_;
  std::string memory_shortage_;
  int64_t stored_bytes_ = 0;
  int64_t reported_bytes_ = 0;

  // The date at which the monotonic clock read 0.
  absl::Time clock_start_;

  // What a reader has just found, on its way to a queue.
  Reports lines_;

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
