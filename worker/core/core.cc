#include "worker/core/core.h"

#include <algorithm>

#include "common/check.h"
#include "common/protocol.h"
#include "worker/core/environment.h"

namespace covey::worker {
namespace {

using std::chrono::milliseconds;

// The most unacknowledged output on the link, and so the most that a heartbeat can be behind.
constexpr size_t kWindowBytes = 1 << 20;

// After a forced stop, a checkpoint that is nearly at the head is still worth having.
constexpr Duration kLastChanceToUpload = std::chrono::seconds(1);

}  // namespace

Core::Core(internal::NodeInfo node, std::vector<std::string> preset)
    : node_(std::move(node)), preset_(std::move(preset)) {}

void Core::OnConnected() {
  connected_ = true;
  heartbeat_due_ = true;
  last_received_ = 0;
}

void Core::OnDisconnected() {
  connected_ = false;
  name_.clear();
  for (auto& [id, lease] : leases_) {
    ChangeReports(id, &ReportQueue::Rewind);
    Answer(id, lease);
  }
}

void Core::OnMessage(const internal::HeadMessage& message, Instant now) {
  if (message.number() <= last_received_) return;
  last_received_ = message.number();
  if (message.has_welcome()) {
    name_ = message.welcome().node_name();
    heartbeat_interval_ =
        milliseconds(std::clamp<int64_t>(message.welcome().heartbeat_ms(), 1, 60'000));
    next_heartbeat_ = std::min(next_heartbeat_, now + heartbeat_interval_);
  }
  if (message.drain() && !draining_) Drain(now);
  for (const internal::StartLease& start : message.starts()) Start(start);
  for (const auto& [lease, directive] : message.directives()) {
    OnDirective(LeaseId{lease}, directive, now);
  }
  for (const internal::StopLease& stop : message.stops()) OnStop(stop, now);
  // Acknowledgements come last: a start in the same message must find its lease still here.
  for (const internal::Ack& ack : message.acks()) Acknowledge(ack);
}

void Core::Start(const internal::StartLease& start) {
  const LeaseId id{start.lease()};
  if (leases_.contains(id)) return;
  if (draining_) return Refuse(id, internal::Exit::DRAINED, "");
  internal::Launch launch = start.launch();
  const absl::Status confined = Confine(start.grant(), *launch.mutable_program());
  if (!confined.ok()) return Refuse(id, internal::Exit::NODE_FAULT, confined.message());
  const bool is_command = launch.hosting().empty();
  const bool has_file = is_command && !launch.metrics_file().empty();
  Lease lease = {.reports = ReportQueue(id),
                 .output = OutputReader(
                     launch, {.metrics = is_command && !has_file, .checkpoints = is_command}),
                 .timeout = milliseconds(launch.timeout_ms()),
                 .grace = milliseconds(launch.grace_ms()),
                 .declared_bytes = start.grant().amounts().memory(),
                 .checkpoint_at_exit = is_command && launch.checkpoint_at_exit()};
  if (has_file) {
    lease.metrics_file =
        std::make_unique<OutputReader>(launch, OutputReader::Wanted{.checkpoints = false});
  }
  leases_.emplace(id, std::move(lease));
  actions_.push_back({Action::Kind::kStart, id, std::move(launch), start.grant()});
}

absl::Status Core::Confine(const internal::Grant& grant, internal::Program& program) const {
  return ConfineToGrant(grant, node_, preset_, program);
}

void Core::Refuse(LeaseId id, internal::Exit::Cause cause, absl::string_view error) {
  Lease& lease = leases_.emplace(id, Lease{ReportQueue(id), Lease::Phase::kEnded}).first->second;
  lease.reports.draft().mutable_exit()->set_cause(cause);
  lease.reports.draft().mutable_exit()->set_error(std::string(error));
  ChangeReports(id, &ReportQueue::Seal);
}

void Core::OnStop(const internal::StopLease& stop, Instant now) {
  const LeaseId id{stop.lease()};
  const auto found = leases_.find(id);
  // The head never sent its start, or that was lost.
  if (found == leases_.end()) return Refuse(id, internal::Exit::STOPPED, "");
  Lease& lease = found->second;
  if (stop.force()) {
    lease.uploads_given_up = std::min(lease.uploads_given_up, now + kLastChanceToUpload);
  }
  Stop(id, lease, internal::Exit::STOPPED, stop.force(), now);
}

void Core::Stop(LeaseId id, Lease& lease, internal::Exit::Cause cause, bool force, Instant now) {
  const Lease::Phase phase = force ? Lease::Phase::kKilling : Lease::Phase::kTerminating;
  if (lease.phase >= phase) return;
  if (lease.phase == Lease::Phase::kRunning) lease.stop_cause = cause;
  lease.phase = phase;
  SetDeadline(id, lease, force ? kNever : now + lease.grace);
  actions_.push_back({force ? Action::Kind::kKill : Action::Kind::kTerminate, id});
  Answer(id, lease);
}

void Core::Acknowledge(const internal::Ack& ack) {
  unanswered_beats_ = 0;
  const LeaseId id{ack.lease()};
  const auto found = leases_.find(id);
  if (found == leases_.end()) return;
  ChangeReports(id, [&](ReportQueue& reports) { reports.Acknowledge(ack.next_sequence()); });
  Answer(id, found->second);
  if (found->second.phase == Lease::Phase::kEnded && found->second.reports.empty())
    leases_.erase(found);
}

void Core::SetDeadline(LeaseId id, Lease& lease, Instant deadline) {
  deadlines_.erase({std::exchange(lease.deadline, deadline), id});
  if (deadline != kNever) deadlines_.emplace(deadline, id);
}

void Core::OnStarted(LeaseId id, Instant now) {
  Lease& lease = leases_.at(id);
  lease.started = lease.heard = now;
  if (lease.phase == Lease::Phase::kRunning && lease.timeout > Duration::zero()) {
    SetDeadline(id, lease, now + lease.timeout);
  }
}

void Core::OnExit(LeaseId id, internal::Exit exit) {
  Lease& lease = leases_.at(id);
  EndLines(id, lease);
  // The head keeps this node closed until a heartbeat shows that what it killed is gone.
  if (lease.phase == Lease::Phase::kKilling) heartbeat_due_ = true;
  lease.phase = Lease::Phase::kEnded;
  SetDeadline(id, lease, kNever);
  drafts_.erase(id);

  if (exit.cause() == internal::Exit::STOPPED && !lease.memory_offence.empty()) {
    exit.set_out_of_memory(true);
    lease.failure = lease.memory_offence;
  }
  // Whoever told the worker to shut down, such as systemd, may have signalled its trials too. A
  // program that seems to have finished by itself may then have been cut short.
  if (exit.cause() == internal::Exit::STOPPED ||
      (draining_ && exit.cause() == internal::Exit::FINISHED)) {
    exit.set_cause(lease.stop_cause);
  }
  if (exit.cause() == internal::Exit::FINISHED && !lease.failure.empty()) {
    exit.set_error(lease.failure);
    exit.clear_death();
  }
  std::string& log = *lease.reports.draft().mutable_log();
  const OutputReader& metrics = lease.metrics_file ? *lease.metrics_file : *lease.output;
  for (const std::string& loss : metrics.Losses()) lease.output->Note(loss, log);
  lease.output->FinishLog(log);
  exit.set_last_output(lease.output->LastLines());
  lease.output.reset();
  lease.metrics_file.reset();
  lease.asking.clear();
  *lease.reports.draft().mutable_exit() = std::move(exit);
  // An upload that fails has yet to change the exit.
  if (lease.reports.held() == 0) ChangeReports(id, &ReportQueue::Seal);
}

void Core::Tick(Instant now) {
  last_tick_ = now;
  if (now >= drain_time_ && !draining_) Drain(now);
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const LeaseId id = deadlines_.begin()->second;
    OnDeadline(id, leases_.at(id), now);
  }
  if (now >= seal_time_) {
    seal_time_ = kNever;
    for (const LeaseId id : std::exchange(drafts_, {})) ChangeReports(id, &ReportQueue::Seal);
  }
  if (now >= next_heartbeat_) Beat(now);
}

void Core::OnDeadline(LeaseId id, Lease& lease, Instant now) {
  if (IsHeldUp(lease)) return SetDeadline(id, lease, now + heartbeat_interval_);
  const bool is_running = lease.phase == Lease::Phase::kRunning;
  if (is_running && lease.told_to_stop) {
    Fail(id, lease, "it was told to stop, and did not end in time", now);
    return Stop(id, lease, internal::Exit::FINISHED, true, now);
  }
  Stop(id, lease, internal::Exit::TIMED_OUT, !is_running, now);
}

void Core::Beat(Instant now) {
  next_heartbeat_ = now + heartbeat_interval_;
  heartbeat_due_ = true;
  if (bytes_in_flight_ > 0) ++unanswered_beats_;
  for (auto& [id, lease] : leases_) {
    ChangeReports(id, &ReportQueue::RewindIfStuck);
    if (IsHeldUp(lease) && lease.deadline != kNever)
      SetDeadline(id, lease, lease.deadline + heartbeat_interval_);
    if (now >= lease.uploads_given_up) {
      for (const int upload : lease.reports.HeldFor()) {
        Release(id, lease, upload, ReportQueue::Remains::kMetrics);
      }
    }
    Answer(id, lease);
  }
}

Instant Core::NextTick() const {
  return std::min({next_heartbeat_, seal_time_, draining_ ? kNever : drain_time_,
                   deadlines_.empty() ? kNever : deadlines_.begin()->first});
}

void Core::SetStoredBytes(int64_t bytes) {
  stored_bytes_ = bytes;
  heartbeat_due_ |= bytes == 0 && reported_bytes_ != 0;
}

bool Core::SetMemoryShortage(const std::string& shortage) {
  const bool is_news = std::exchange(memory_shortage_, shortage).empty() != shortage.empty();
  heartbeat_due_ |= is_news;
  return is_news;
}

void Core::KillForMemory(LeaseId id, const std::string& why, Instant now) {
  Lease& lease = leases_.at(id);
  // One that was being stopped anyway only loses the rest of its grace period.
  if (lease.phase == Lease::Phase::kRunning) lease.memory_offence = why;
  OnWarning(id, "the trial " + why, now);
  Stop(id, lease, internal::Exit::FINISHED, true, now);
}

int64_t Core::DeclaredBytes(LeaseId id) const {
  const auto found = leases_.find(id);
  return found == leases_.end() ? 0 : found->second.declared_bytes;
}

void Core::Drain(Instant now) {
  drained_by_force_ = std::exchange(draining_, true);
  heartbeat_due_ = true;
  for (auto& [id, lease] : leases_)
    Stop(id, lease, internal::Exit::DRAINED, drained_by_force_, now);
}

bool Core::Drained() const {
  return draining_ && std::ranges::all_of(leases_, [&](const auto& entry) {
           return entry.second.phase == Lease::Phase::kEnded &&
                  (name_.empty() || drained_by_force_);
         });
}

std::optional<internal::WorkerMessage> Core::TakeMessage(bool has_parcels) {
  const auto can_report = [&] {
    return !name_.empty() && !unsent_.empty() && bytes_in_flight_ < kWindowBytes;
  };
  const bool has_news = heartbeat_due_ || can_report() || (has_parcels && !name_.empty());
  if (!connected_ || !has_news) return std::nullopt;

  internal::WorkerMessage message;
  message.set_number(++last_sent_);
  if (name_.empty()) {
    message.mutable_hello()->set_protocol_version(kProtocolVersion);
    *message.mutable_hello()->mutable_node() = node_;
    message.mutable_hello()->mutable_node()->set_release(COVEY_VERSION);
  }
  if (std::exchange(heartbeat_due_, false)) {
    internal::Heartbeat& heartbeat = *message.mutable_heartbeat();
    heartbeat.set_draining(draining_);
    if (drain_time_ != kNever) {
      heartbeat.set_milliseconds_left(std::max<int64_t>(ToMillis(drain_time_ - last_tick_), 0));
    }
    heartbeat.set_memory_shortage(memory_shortage_);
    heartbeat.set_stored_bytes(reported_bytes_ = stored_bytes_);
    for (const auto& [id, lease] : leases_) {
      const bool ended = lease.phase == Lease::Phase::kEnded;
      (ended ? heartbeat.mutable_ended() : heartbeat.mutable_running())->Add(Raw(id));
      if (lease.AwaitsDirective()) heartbeat.add_waiting(Raw(id));
    }
  }
  while (can_report()) {
    const auto next = unsent_.upper_bound(last_served_);
    last_served_ = next == unsent_.end() ? *unsent_.begin() : *next;
    ChangeReports(last_served_, [&](ReportQueue& reports) { reports.SendNext(message); });
  }
  return message;
}

void Core::CheckInvariants() const {
  size_t in_flight = 0;
  size_t with_deadline = 0;
  for (const auto& [id, lease] : leases_) {
    const bool ended = lease.phase == Lease::Phase::kEnded;
    COVEY_CHECK(ended != lease.output.has_value());
    COVEY_CHECK(!ended || !lease.reports.empty());
    COVEY_CHECK(lease.reports.held() <= static_cast<size_t>(lease.last_upload));
    COVEY_CHECK(unsent_.contains(id) == lease.reports.HasUnsent());
    COVEY_CHECK(deadlines_.contains({lease.deadline, id}) == (lease.deadline != kNever));
    COVEY_CHECK(lease.phase != Lease::Phase::kTerminating || lease.deadline != kNever);
    in_flight += lease.reports.bytes_in_flight();
    with_deadline += lease.deadline != kNever ? 1 : 0;
  }
  COVEY_CHECK(in_flight == bytes_in_flight_ && with_deadline == deadlines_.size());
}

}  // namespace covey::worker
