// The half of the core that deals with what leases say: output, reports and checkpoints, and the
// answers for which a function's trial waits.

#include <algorithm>
#include <filesystem>

#include <absl/strings/str_cat.h>

#include "common/protocol.h"
#include "common/text.h"
#include "worker/core/core.h"

namespace covey::worker {
namespace {

using Remains = ReportQueue::Remains;

// Output waits this long for more, so a short trial's log and exit are one message and one commit.
constexpr Duration kOutputDelay = std::chrono::milliseconds(50);

// How much output one lease may have waiting: little while the head keeps up, and more than a whole
// log while it is away, so that a restart of the head holds no trial up.
constexpr size_t kBacklogBytes = 4 << 20;
constexpr size_t kBacklogBytesWithoutHead = 96 << 20;

// How many checkpoints a trial may be ahead of a head that is there.
constexpr size_t kBacklogUploads = 2;

// For a trial's last checkpoint and its cleaning up. Its own timeout makes that shorter.
constexpr Duration kTimeToFinish = std::chrono::minutes(5);
constexpr Duration kLeastTimeToFinish = std::chrono::seconds(30);

// One spelling for "a", "./a" and "a/".
std::string NormalPath(const std::string& path) {
  std::string normal = std::filesystem::path(path).lexically_normal();
  if (normal.size() > 1 && normal.back() == '/') normal.pop_back();
  return normal;
}

}  // namespace

// Output.

void Core::SetDate(absl::Time date, Instant now) {
  clock_start_ = date - absl::FromChrono(now.time_since_epoch());
}

void Core::OnOutput(LeaseId id, absl::string_view bytes, Instant now) {
  Lease& lease = leases_.at(id);
  lease.heard = now;
  lease.output->Read(bytes, *lease.reports.draft().mutable_log(), lines_);
  QueueLines(id, lease);
  SealSoon(id, lease, now);
}

void Core::OnMetrics(LeaseId id, absl::string_view bytes, Instant now) {
  Lease& lease = leases_.at(id);
  lease.heard = now;
  std::string unused_log;
  lease.metrics_file->Read(bytes, unused_log, lines_);
  QueueLines(id, lease);
  SealSoon(id, lease, now);
}

void Core::OnWarning(LeaseId id, absl::string_view text, Instant now) {
  Lease& lease = leases_.at(id);
  lease.output->Note(text, *lease.reports.draft().mutable_log());
  SealSoon(id, lease, now);
}

int Core::OnTreeGone(LeaseId id, const internal::Exit& exit) {
  Lease& lease = leases_.at(id);
  if (lease.phase == Lease::Phase::kRunning) SetDeadline(id, lease, kNever);
  EndLines(id, lease);
  const bool ran =
      exit.cause() == internal::Exit::FINISHED || exit.cause() == internal::Exit::STOPPED;
  if (lease.checkpoint_at_exit && ran && exit.status() == 0 && exit.signal() == 0 &&
      lease.failure.empty()) {
    v1::Report& report = *lines_.Add();
    report.set_only_checkpoint(true);
    report.set_upload(1);
    report.set_checkpoint(kCheckpointFolderMark);
    QueueLines(id, lease);
  }
  return lease.last_upload;
}

void Core::EndLines(LeaseId id, Lease& lease) {
  if (lease.metrics_file) lease.metrics_file->EndRecord(lines_);
  lease.output->EndRecord(lines_);
  QueueLines(id, lease);
}

void Core::QueueLines(LeaseId id, Lease& lease) {
  if (lines_.empty()) return;
  const double seconds = std::chrono::duration<double>(lease.heard - lease.started).count();
  const double date = absl::ToDoubleSeconds(clock_start_ - absl::UnixEpoch() +
                                            absl::FromChrono(lease.heard.time_since_epoch()));
  for (v1::Report& report : lines_) {
    report.set_attempt_seconds(seconds);
    report.set_date(date);
    report.upload() == 0 ? lease.reports.Add(report) : OnCheckpointLine(id, lease, report);
  }
  lines_.Clear();
}

void Core::SealSoon(LeaseId id, Lease& lease, Instant now) {
  if (lease.reports.DraftIsLarge()) return ChangeReports(id, &ReportQueue::Seal);
  drafts_.insert(id);
  seal_time_ = std::min(seal_time_, now + kOutputDelay);
}

bool Core::HasRoom(const Lease& lease) const {
  if (HeadIsAway()) return lease.reports.bytes() < kBacklogBytesWithoutHead;
  return lease.reports.bytes() < kBacklogBytes && lease.reports.held() <= kBacklogUploads;
}

// A trial that cannot go on because the head is away is not using its time.
bool Core::IsHeldUp(const Lease& lease) const {
  return lease.phase == Lease::Phase::kRunning && HeadIsAway() &&
         (!HasRoom(lease) || lease.AwaitsDirective());
}

// Checkpoints.

void Core::OnCheckpointLine(LeaseId id, Lease& lease, v1::Report& report) {
  std::string path = NormalPath(report.checkpoint());
  report.clear_checkpoint();
  report.clear_upload();
  const auto [earlier, is_new] = lease.uploads_by_path.emplace(path, lease.last_upload + 1);
  if (path.empty()) {
    Fail(id, lease, "it printed covey-checkpoint= with no path", lease.heard);
  } else if (!is_new) {
    Release(id, lease, earlier->second, Remains::kMetrics);
    Fail(id, lease,
         absl::StrCat("it named the checkpoint ", JsonQuote(path),
                      " twice, so that may have changed while it was saved; give each checkpoint a "
                      "name of its own"),
         lease.heard);
  }
  if (lease.failure.empty()) return QueueCheckpoint(id, lease, report, std::move(path));
  if (!report.only_checkpoint()) lease.reports.Add(report);
}

// The report takes its place in the queue now, so that none overtakes it while it is packed.
void Core::QueueCheckpoint(LeaseId id, Lease& lease, v1::Report& report, std::string path) {
  report.set_upload(++lease.last_upload);
  ChangeReports(id, [&](ReportQueue& reports) { reports.Add(report); });
  actions_.push_back({.kind = Action::Kind::kSave,
                      .lease = id,
                      .upload = lease.last_upload,
                      .path = std::move(path)});
}

void Core::OnPacked(LeaseId id, int upload, const absl::Status& status, Instant now) {
  Lease& lease = leases_.at(id);
  const auto asking = std::ranges::find(lease.asking, upload, &Asking::upload);
  if (asking == lease.asking.end()) {
    if (status.ok()) return;
    // A command may delete a checkpoint once it has a later one.
    const bool is_superseded = absl::IsNotFound(status) && upload < lease.last_upload;
    is_superseded ? OnWarning(id, status.message(), now) : Fail(id, lease, status.message(), now);
    Release(id, lease, upload, Remains::kMetrics);
    return;
  }
  asking->upload = 0;
  if (status.ok()) return Answer(id, lease);
  // The function hears that its report has failed, and may try again.
  asking->awaited.reset();
  asking->reply.mutable_failure()->set_kind(internal::Failure::INVALID);
  asking->reply.mutable_failure()->set_message(ToUtf8(status.message()));
  Release(id, lease, upload, Remains::kNothing);
  Answer(id, lease);
}

void Core::OnUploaded(LeaseId id, int upload, const absl::Status& status, Instant now) {
  const auto found = leases_.find(id);
  if (found == leases_.end() || !found->second.reports.IsHeldFor(upload)) return;
  Lease& lease = found->second;
  if (!status.ok() && !absl::IsNotFound(status)) {
    Fail(id, lease, absl::StrCat("the head did not take its checkpoint: ", status.message()), now);
  }
  Release(id, lease, upload, status.ok() ? Remains::kAll : Remains::kMetrics);
  Answer(id, lease);
}

void Core::Release(LeaseId id, Lease& lease, int upload, Remains remains) {
  ChangeReports(id, [&](ReportQueue& reports) {
    reports.Release(upload, remains);
    if (lease.phase == Lease::Phase::kEnded && reports.held() == 0) reports.Seal();
  });
}

// The first reason stands.
void Core::Fail(LeaseId id, Lease& lease, absl::string_view why, Instant now) {
  if (!lease.failure.empty()) return;
  lease.failure = ToUtf8(why);
  if (lease.phase != Lease::Phase::kEnded) {
    OnWarning(id, lease.failure, now);
    return Stop(id, lease, internal::Exit::FINISHED, false, now);
  }
  internal::Exit& exit = *lease.reports.draft().mutable_exit();
  if (exit.cause() == internal::Exit::FINISHED && exit.death().empty() && exit.error().empty()) {
    exit.set_error(lease.failure);
  }
}

// The reports of functions.

void Core::OnReport(LeaseId id, v1::Report& report, Instant now) {
  Lease& lease = leases_.at(id);
  lease.reports.Add(report);
  SealSoon(id, lease, now);
}

void Core::OnRequest(LeaseId id, uint64_t request, internal::Request::Report& body, Instant now) {
  Lease& lease = leases_.at(id);
  v1::Report& report = *body.mutable_report();
  const bool waits = report.waits();
  Asking& asking = lease.asking.emplace_back();
  asking.reply.set_number(request);
  if (waits) asking.awaited = report.number();
  if (body.checkpoint().empty()) {
    OnReport(id, report, now);
    if (waits) ChangeReports(id, &ReportQueue::Seal);
  } else {
    QueueCheckpoint(id, lease, report, body.checkpoint());
    asking.upload = lease.last_upload;
  }
  Answer(id, lease);
}

void Core::OnDirective(LeaseId id, const internal::Directive& directive, Instant now) {
  const auto found = leases_.find(id);
  if (found == leases_.end()) return;
  Lease& lease = found->second;
  const auto asking = std::ranges::find(lease.asking, directive.answers(), &Asking::awaited);
  if (asking == lease.asking.end()) return;
  asking->awaited.reset();
  *asking->reply.mutable_directive() = directive;
  if (directive.stop()) {
    lease.told_to_stop = true;
    SetDeadline(id, lease,
                std::clamp(lease.deadline, now + kLeastTimeToFinish, now + kTimeToFinish));
  }
  Answer(id, lease);
}

// Sends the answers that nothing holds back any more.
void Core::Answer(LeaseId id, Lease& lease) {
  const bool is_stopping = lease.told_to_stop || lease.phase != Lease::Phase::kRunning;
  for (auto asking = lease.asking.begin(); asking != lease.asking.end();) {
    if (is_stopping) {
      internal::Directive& directive = *asking->reply.mutable_directive();
      directive.set_stop(true);
      if (asking->awaited) directive.set_answers(*std::exchange(asking->awaited, std::nullopt));
    }
    // What a trial can add in its grace period is little, and that time is short.
    const bool has_room = lease.phase != Lease::Phase::kRunning || HasRoom(lease);
    if (asking->upload != 0 || asking->awaited || !has_room) {
      ++asking;
      continue;
    }
    actions_.push_back(
        {.kind = Action::Kind::kAnswer, .lease = id, .reply = std::move(asking->reply)});
    asking = lease.asking.erase(asking);
  }
}

}  // namespace covey::worker
