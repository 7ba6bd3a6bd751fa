#include "worker/core/core.h"

#include <algorithm>

#include "common/check.h"
#include "common/protocol.h"
#include "worker/core/environment.h"

namespace covey::worker {
namespace {

using std::chrono::milliseconds;

// Output waits this long for more, so a short trial's log and exit are one message and one commit.
constexpr Duration kOutputDelay = milliseconds(50);

// The most unacknowledged output on the link, and so the most that a heartbeat can be behind.
constexpr size_t kWindowBytes = 1 << 20;

// How much output one lease may have waiting: little while the head keeps up, and more than a whole
// log while it is away, so that a restart of the head holds no trial up.
constexpr size_t kBacklogBytes = 4 << 20;
constexpr size_t kBacklogBytesWithoutHead = 96 << 20;

}  // namespace

Core::Core(internal::NodeInfo node, std::vector<std::string> preset)
    : node_(std::move(node)), preset_(std::move(preset)) {}

template <typename Change>
void Core::ChangeReports(LeaseId id, Change change) {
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

void Core::OnConnected() {
  connected_ = true;
  heartbeat_due_ = true;
  last_received_ = 0;
}

void Core::OnDisconnected() {
  connected_ = false;
  name_.clear();
  for (const auto& [id, lease] : leases_) ChangeReports(id, &ReportQueue::Rewind);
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
  for (const internal::StartLease& start : message.starts()) Start(start);
  for (const internal::StopLease& stop : message.stops()) {
    const LeaseId id{stop.lease()};
    if (const auto found = leases_.find(id); found != leases_.end()) {
      Stop(id, found->second, internal::Exit::STOPPED, stop.force(), now);
    } else {
      Refuse(id, internal::Exit::STOPPED, "");  // The head never sent its start, or that was lost.
    }
  }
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
  leases_.emplace(id, Lease{.reports = ReportQueue(id),
                            .output = OutputReader(launch),
                            .timeout = milliseconds(launch.timeout_ms()),
                            .grace = milliseconds(launch.grace_ms())});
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

void Core::Stop(LeaseId id, Lease& lease, internal::Exit::Cause cause, bool force, Instant now) {
  const Lease::Phase phase = force ? Lease::Phase::kKilling : Lease::Phase::kTerminating;
  if (lease.phase >= phase) return;
  if (lease.phase == Lease::Phase::kRunning) lease.stop_cause = cause;
  lease.phase = phase;
  SetDeadline(id, lease, force ? kNever : now + lease.grace);
  actions_.push_back({force ? Action::Kind::kKill : Action::Kind::kTerminate, id});
}

void Core::Acknowledge(const internal::Ack& ack) {
  unanswered_beats_ = 0;
  const LeaseId id{ack.lease()};
  const auto found = leases_.find(id);
  if (found == leases_.end()) return;
  ChangeReports(id, [&](ReportQueue& reports) { reports.Acknowledge(ack.next_sequence()); });
  if (found->second.phase == Lease::Phase::kEnded && found->second.reports.empty())
    leases_.erase(found);
}

void Core::SetDeadline(LeaseId id, Lease& lease, Instant deadline) {
  deadlines_.erase({std::exchange(lease.deadline, deadline), id});
  if (deadline != kNever) deadlines_.emplace(deadline, id);
}

void Core::OnStarted(LeaseId id, Instant now) {
  Lease& lease = leases_.at(id);
  if (lease.phase == Lease::Phase::kRunning && lease.timeout > Duration::zero()) {
    SetDeadline(id, lease, now + lease.timeout);
  }
}

void Core::OnOutput(LeaseId id, absl::string_view bytes, Instant now) {
  Lease& lease = leases_.at(id);
  lease.output->Read(bytes, lease.reports.draft());
  if (lease.reports.DraftIsLarge()) return ChangeReports(id, &ReportQueue::Seal);
  drafts_.insert(id);
  seal_time_ = std::min(seal_time_, now + kOutputDelay);
}

void Core::OnTreeGone(LeaseId id) {
  Lease& lease = leases_.at(id);
  if (lease.phase == Lease::Phase::kRunning) SetDeadline(id, lease, kNever);
}

void Core::OnExit(LeaseId id, internal::Exit exit) {
  Lease& lease = leases_.at(id);
  // The head keeps this node closed until a heartbeat shows that what it killed is gone.
  if (lease.phase == Lease::Phase::kKilling) heartbeat_due_ = true;
  lease.phase = Lease::Phase::kEnded;
  SetDeadline(id, lease, kNever);
  drafts_.erase(id);

  // Whoever told the worker to shut down, such as systemd, may have signalled its trials too. A
  // program that seems to have finished by itself may then have been cut short.
  if (exit.cause() == internal::Exit::STOPPED ||
      (draining_ && exit.cause() == internal::Exit::FINISHED)) {
    exit.set_cause(lease.stop_cause);
  }
  lease.output->Finish(lease.reports.draft());
  exit.set_last_output(lease.output->LastLines());
  lease.output.reset();
  *lease.reports.draft().mutable_exit() = std::move(exit);
  ChangeReports(id, &ReportQueue::Seal);
}

bool Core::WantsOutput(LeaseId id) const {
  return leases_.at(id).reports.bytes() < (HeadIsAway() ? kBacklogBytesWithoutHead : kBacklogBytes);
}

void Core::Tick(Instant now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const LeaseId id = deadlines_.begin()->second;
    Lease& lease = leases_.at(id);
    Stop(id, lease, internal::Exit::TIMED_OUT, lease.phase == Lease::Phase::kTerminating, now);
  }
  if (now >= seal_time_) {
    seal_time_ = kNever;
    for (const LeaseId id : std::exchange(drafts_, {})) ChangeReports(id, &ReportQueue::Seal);
  }
  if (now >= next_heartbeat_) Beat(now);
}

void Core::Beat(Instant now) {
  next_heartbeat_ = now + heartbeat_interval_;
  heartbeat_due_ = true;
  if (bytes_in_flight_ > 0) ++unanswered_beats_;
  for (auto& [id, lease] : leases_) {
    ChangeReports(id, &ReportQueue::RewindIfStuck);
    // A program that cannot print because the head is away is not using its time.
    const bool held_up = lease.phase == Lease::Phase::kRunning && HeadIsAway() && !WantsOutput(id);
    if (held_up && lease.deadline != kNever)
      SetDeadline(id, lease, lease.deadline + heartbeat_interval_);
  }
}

Instant Core::NextTick() const {
  return std::min(
      {next_heartbeat_, seal_time_, deadlines_.empty() ? kNever : deadlines_.begin()->first});
}

void Core::SetStoredBytes(int64_t bytes) {
  stored_bytes_ = bytes;
  heartbeat_due_ |= bytes == 0 && reported_bytes_ != 0;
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
  }
  if (std::exchange(heartbeat_due_, false)) {
    internal::Heartbeat& heartbeat = *message.mutable_heartbeat();
    heartbeat.set_draining(draining_);
    heartbeat.set_stored_bytes(reported_bytes_ = stored_bytes_);
    for (const auto& [id, lease] : leases_) {
      const bool ended = lease.phase == Lease::Phase::kEnded;
      (ended ? heartbeat.mutable_ended() : heartbeat.mutable_running())->Add(Raw(id));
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
    COVEY_CHECK(unsent_.contains(id) == lease.reports.HasUnsent());
    COVEY_CHECK(deadlines_.contains({lease.deadline, id}) == (lease.deadline != kNever));
    COVEY_CHECK(lease.phase != Lease::Phase::kTerminating || lease.deadline != kNever);
    in_flight += lease.reports.bytes_in_flight();
    with_deadline += lease.deadline != kNever ? 1 : 0;
  }
  COVEY_CHECK(in_flight == bytes_in_flight_ && with_deadline == deadlines_.size());
}

}  // namespace covey::worker
