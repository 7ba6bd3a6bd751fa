#include "head/tune/experiment.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/check.h"
#include "common/text.h"
#include "head/cluster/explain.h"
#include "head/tune/why.h"

namespace covey::head {
namespace {

// How many prepared trials wait for room, so that a client's round trip costs no slot any time and
// a small trial can pass a large one.
constexpr size_t kPreparedAhead = 8;

// Trials that fit no node wait side by side, each in a queue of its own, up to this many.
constexpr size_t kMostQueued = 1000;

// Stands for the points of a search that has no end, and is more than any cluster runs at once.
constexpr int64_t kEndlessPoints = 1'000'000'000;

absl::Duration TimeBudget(const v1::Experiment& experiment) {
  return absl::FromChrono(FromProto(experiment.time_budget()));
}

}  // namespace

Experiment::Experiment(ExperimentKey key, ExperimentState state, TuneContext& context)
    : key_(std::move(key)), state_(std::move(state)), context_(context) {
  internal::ExperimentProgress& progress = state_.progress;
  progress.set_on_standing_head(!context_.is_private);
  if (spec().has_time_budget() && !progress.has_deadline()) {
    *progress.mutable_deadline() =
        ToProto(context_.date + TimeBudget(spec()) - absl::Seconds(progress.seconds_used()));
  }
  trials_.Restore();
  state_.ForgetPast();
  if (progress.interrupt()) WindDown(progress.outcome(), progress.reason(), true);
  if (berths_.owner_has_ended()) Stop(true, "its program has ended");
  Advance();
}

// Choosing and starting trials.

bool Experiment::AtParallelLimit() const {
  return batch_is_full_ ||
         (spec().has_parallel() && std::cmp_greater_equal(berths_.running(), spec().parallel()));
}

size_t Experiment::CountStartable() const {
  int64_t count = 0;
  if (!points_.ended() && !points_.needs_a_result()) {
    count = kEndlessPoints;
    if (spec().has_trials()) count = std::min(count, spec().trials() - state_.last_trial);
    if (berths_.IsQueued(next_id())) --count;
  }
  count += static_cast<int64_t>(berths_.queued());
  const auto running = static_cast<int64_t>(berths_.running());
  if (spec().has_parallel()) count = std::min(count, spec().parallel() - running);
  return std::max<int64_t>(0, count);
}

bool Experiment::WantsAnotherPoint() const {
  const size_t waiting = berths_.new_and_placeable();
  if (berths_.queued() >= kMostQueued && spec().client().prepares()) return false;
  // The later such a point is chosen, the more is known.
  if (points_.learns() || spec().search() == "client") return waiting == 0 && !AtParallelLimit();
  return !spec().client().prepares() || waiting < kPreparedAhead;
}

void Experiment::Supply() {
  const bool prepares = spec().client().prepares();
  // While it is chosen again, others would take the room that has just come free.
  if (!prepares && !berths_.OthersWantRoom() && points_.DropIfStale()) berths_.Unqueue(next_id());
  const bool was_exhausted = state_.progress.exhausted();
  if (WantsAnotherPoint()) points_.Want();
  if (state_.progress.exhausted() != was_exhausted) ledger_.ChangeProgress();
  if (!prepares && points_.next() && !berths_.IsQueued(next_id())) {
    berths_.Queue({.trial = next_id()}, trials_.usual_needs());
  }
}

void Experiment::OnSuggested(uint64_t ticket, Suggestion suggestion) {
  if (ended()) return;
  points_.OnSuggested(ticket, std::move(suggestion));
  if (state_.progress.exhausted()) ledger_.ChangeProgress();
  Advance();
}

Experiment::Record& Experiment::RecordOf(int64_t trial) {
  return trial == next_id() ? trials_.Add([](Record& /*record*/) {}) : ledger_.Change(trial);
}

internal::Launch Experiment::OnPlaced(int64_t trial, internal::AttemptRecord attempt,
                                      const std::string& node) {
  internal::Launch launch = trials_.Start(RecordOf(trial), std::move(attempt), node);
  batch_is_full_ = spec().in_batches() && AtParallelLimit();
  // The lease is not granted yet, so all else waits for Settle.
  berths_.SetOpen(!AtParallelLimit());
  Supply();
  return launch;
}

void Experiment::OnReserved(int64_t trial, internal::BundleRecord bundle) {
  *ledger_.Change(trial).mutable_attempt()->add_bundles() = std::move(bundle);
}

Duration Experiment::PlacementTimeout() const {
  if (spec().waits_for_nodes()) return Duration::max();
  if (context_.is_private) return {};
  return spec().has_placement_timeout() ? FromProto(spec().placement_timeout())
                                        : PlacementTimeoutOf(record().program().origin().job());
}

void Experiment::OnRefused(int64_t trial, const Refusal& refusal, Duration waited,
                           absl::FunctionRef<std::string()> reason) {
  if (context_.is_private && refusal.kind == Refusal::Kind::kClosed && berths_.running() == 0 &&
      context_.cluster.members().nodes().at(refusal.node).memory_shortage.empty()) {
    // Its one node is broken, and nobody is there to mend it. A shortage of memory may pass.
    WindDown(v1::ExperimentStatus::FAILED, WaitReason(), false);
    return Advance();
  }
  if (!refusal.needs_another_node()) return;
  if (!refusal.IsFinal(waited, PlacementTimeout())) return Supply();

  v1::TrialError error;
  error.set_kind(v1::TrialError::UNPLACEABLE);
  error.set_message(absl::StrCat(
      reason(), ". ",
      AdviseOnPlacement(refusal, context_.cluster.table(), spec(), context_.is_private)));
  berths_.Unqueue(trial);
  Record& record = RecordOf(trial);
  const bool is_its_size = refusal.outlook == Outlook::kUnknown
                               ? refusal.kind == Refusal::Kind::kTooLarge
                               : refusal.outlook == Outlook::kHopeless;
  if (!record.bundles().empty() && is_its_size) {
    trials_.Fail(record, std::move(error));
    return Advance();
  }
  // Every trial would meet the same, so one fails and the other points are kept for a resume.
  WindDown(v1::ExperimentStatus::FAILED, absl::StrCat("trial ", trial, " ", error.message()),
           false);
  record.mutable_trial()->set_state(v1::Trial::FAILED);
  *record.mutable_trial()->mutable_error() = std::move(error);
  ledger_.Announce(record);
  Advance();
}

void Experiment::OnReport(int64_t trial, const internal::LeaseReport& report) {
  trials_.OnReport(ledger_.Change(trial), report);
  if (report.has_exit()) Advance();
}

void Experiment::OnLost(int64_t trial, const std::string& why) {
  trials_.OnLost(ledger_.Change(trial), why);
  Advance();
}

// The client.

bool Experiment::HasOpenProposal() const {
  return running() && spec().client().prepares() && points_.next();
}

std::vector<v1::Proposal> Experiment::Proposals() const {
  std::vector<v1::Proposal> proposals;
  if (!running()) return proposals;
  for (const int64_t id : trials_.unprepared()) {
    const Record& record = *ledger_.Find(id);
    v1::Proposal& proposal = proposals.emplace_back();
    proposal.set_trial(id);
    proposal.set_attempts(record.trial().attempts());
    proposal.set_key(record.trial().key());
    *proposal.mutable_parameters() = record.clone().parameters();
    proposal.set_donor(record.clone().donor());
    proposal.set_donor_payload(record.clone().donor_payload());
    *proposal.mutable_to_resample() = record.clone().to_resample();
  }
  if (HasOpenProposal()) {
    v1::Proposal& proposal = proposals.emplace_back();
    proposal.set_trial(next_id());
    if (spec().has_function()) proposal.set_key(TrialKey(spec().function(), next_id()));
    *proposal.mutable_parameters() = points_.next()->point;
  }
  return proposals;
}

absl::Status Experiment::Steer(const v1::SteerRequest& request) {
  if (ended()) return absl::OkStatus();
  for (const v1::Preparation& preparation : request.preparations()) {
    COVEY_RETURN_IF_ERROR(
        WithContext(preparations_.Check(preparation), absl::StrCat("trial ", preparation.trial())));
  }
  for (const v1::Ruling& ruling : request.rulings()) trials_.OnRuling(ruling);
  for (const v1::Preparation& preparation : request.preparations()) Prepare(preparation);
  if (!request.end_reason().empty()) EndEarly(request.end_reason());
  Advance();
  return absl::OkStatus();
}

void Experiment::Prepare(const v1::Preparation& preparation) {
  const int64_t id = preparation.trial();
  if (trials_.unprepared().contains(id)) {
    if (ledger_.Find(id)->trial().attempts() != preparation.attempts()) return;
    Record& record = ledger_.Change(id);
    preparations_.Apply(preparation, record);
    return trials_.OnPrepared(record);
  }
  if (id != next_id() || !HasOpenProposal()) return;
  if (preparation.exhausted()) {
    points_.End();
    return ledger_.ChangeProgress();
  }
  trials_.Queue(trials_.Add([&](Record& record) { preparations_.Apply(preparation, record); }));
}

// The end of the experiment.

void Experiment::Stop(bool force, const std::string& reason) {
  if (ended()) return;
  internal::ExperimentProgress& progress = state_.progress;
  progress.set_force(progress.force() || force);
  if (running()) {
    WindDown(v1::ExperimentStatus::STOPPED, reason, true);
  } else {
    WindDown(progress.outcome(), progress.reason(), true);
  }
  Advance();
}

void Experiment::OnOwnerEnded(const std::string& why) { Stop(true, why); }

void Experiment::EndEarly(std::string reason) {
  internal::ExperimentProgress& progress = state_.progress;
  if (progress.interrupt()) return;
  progress.set_ranks_stopped(true);
  // One that waits for its last trials keeps its verdict.
  running() ? WindDown(v1::ExperimentStatus::SUCCEEDED, std::move(reason), true)
            : WindDown(progress.outcome(), progress.reason(), true);
}

void Experiment::Settle() {
  if (ended()) return;
  if (state_.progress.has_deadline() && context_.date >= FromProto(state_.progress.deadline())) {
    EndEarly("it has used its time budget of " + FormatDuration(FromProto(spec().time_budget())));
  }
  Advance();
  berths_.Sweep();
  if (running() || berths_.running() > 0) return;
  if (spec().function().reuses_processes() && !state_.progress.force()) {
    berths_.SayFarewell(trials_.launches().FarewellLaunch());
  }
  if (berths_.IsVacant()) End();
}

void Experiment::Advance() {
  trials_.FollowOrders();
  batch_is_full_ &= berths_.running() > 0;
  while (running()) {
    Supply();
    const bool may_get_a_point = !points_.ended() && !points_.needs_a_result();
    if (!trials_.has_paused() || may_get_a_point || berths_.running() > 0 || berths_.queued() > 0 ||
        !trials_.unprepared().empty()) {
      break;
    }
    trials_.Unpause();
  }
  JudgeProgress();
  berths_.SetOpen(running() && !AtParallelLimit());
}

void Experiment::JudgeProgress() {
  const Tally& tally = state_.tally;
  // A stop does not hide an end that the last trials reach all the same.
  if (!running() && state_.progress.outcome() != v1::ExperimentStatus::STOPPED) return;
  const int64_t failures = tally.failed() - state_.progress.forgiven_failures();
  if (!trials_.fatal().empty()) {
    WindDown(v1::ExperimentStatus::FAILED, trials_.fatal(), true);
  } else if (const v1::Trial* best = tally.AtGoal()) {
    WindDown(v1::ExperimentStatus::SUCCEEDED,
             absl::StrFormat("trial %d reached the goal of %s", best->id(),
                             FormatNumber(spec().objective().goal())),
             !spec().objective().finish_running());
  } else if (spec().has_failure_limit() && failures >= spec().failure_limit()) {
    WindDown(
        v1::ExperimentStatus::FAILED,
        absl::StrCat("it reached its failure limit of ", Plural(spec().failure_limit(), "trial")),
        spec().fails_fast());
  } else if (points_.ended() && state_.unfinished.empty()) {
    const bool any = !tally.HasOnlyFailures();
    WindDown(any ? v1::ExperimentStatus::SUCCEEDED : v1::ExperimentStatus::FAILED,
             any ? "every point has a result" : "no trial succeeded", false);
  }
}

void Experiment::WindDown(State outcome, std::string reason, bool interrupt) {
  internal::ExperimentProgress& progress = state_.progress;
  progress.set_state(v1::ExperimentStatus::STOPPING);
  progress.set_outcome(outcome);
  progress.set_reason(std::move(reason));
  ledger_.ChangeProgress();
  berths_.SetOpen(false);
  if (!interrupt) return;
  progress.set_interrupt(true);
  // A trial's children last until it has exited, since it may need them to save its state.
  for (const LeaseId lease : berths_.RunningLeases())
    context_.cluster.Stop(lease, progress.force());
}

void Experiment::End() {
  internal::ExperimentProgress& progress = state_.progress;
  if (progress.outcome() == v1::ExperimentStatus::SUCCEEDED) {
    // Those that have never run keep their points, in case the experiment is extended.
    std::vector<int64_t> begun;
    for (const auto& [id, record] : state_.unfinished) {
      if (record.trial().attempts() > 0) begun.push_back(id);
    }
    for (const int64_t id : begun) trials_.DropAtEnd(ledger_.Change(id));
    if (state_.tally.HasOnlyFailures()) {
      progress.set_outcome(v1::ExperimentStatus::FAILED);
      progress.set_reason(progress.reason() + ", and no trial succeeded");
    }
  }
  if (progress.has_deadline()) {
    const absl::Duration left = FromProto(progress.deadline()) - context_.date;
    progress.set_seconds_used(absl::ToDoubleSeconds(TimeBudget(spec()) - left));
  }
  progress.set_state(progress.outcome());
  *progress.mutable_end_time() = ToProto(context_.date);
  ledger_.ChangeProgress();
  berths_.Leave();
}

// What others see.

v1::ExperimentStatus Experiment::Status() const {
  v1::ExperimentStatus status = state_.Describe();
  status.set_wait_reason(WaitReason());
  // It is told at once, since other trials may run for all the time that this one has.
  if (const Berths::Wait wait = berths_.FirstWait(true); wait.trial > 0) {
    status.set_notice(Explain(wait));
  }
  Locate(key_, status);
  return status;
}

std::string Experiment::WaitReason() const {
  if (!running()) return "";
  const Berths::Wait wait = berths_.FirstWait();
  if (wait.trial == 0 && points_.ended()) return "";
  const std::string trial = absl::StrCat("trial ", wait.trial > 0 ? wait.trial : next_id(), " ");
  if (AtParallelLimit()) {
    return absl::StrCat(trial, "waits for its turn: `parallel` allows ",
                        Plural(spec().parallel(), "trial"), " at once");
  }
  if (wait.trial == 0) {
    if (points_.needs_a_result()) return trial + "waits until the search has more results";
    if (points_.is_thinking()) return trial + "waits for the search to choose its point";
    return HasOpenProposal() ? trial + "waits for its program to choose or prepare it" : "";
  }
  return Explain(wait);
}

std::string Experiment::Explain(const Berths::Wait& wait) const {
  if (wait.reason.empty()) return "";
  std::string reason = absl::StrCat("trial ", wait.trial, " ", wait.reason);
  if (!wait.needs_another_node) return reason;
  if (spec().waits_for_nodes()) return reason + "; it waits for one to join";
  return reason + ExplainTimeout(wait.outlook, PlacementTimeout());
}

const v1::Trial* Experiment::FindTrial(LeaseId lease) const {
  const Record* record = ledger_.Find(berths_.TrialOf(lease));
  return record ? &record->trial() : nullptr;
}

const std::string* Experiment::StartingCheckpoint(LeaseId lease) const {
  const Record* record = ledger_.Find(berths_.TrialOf(lease));
  return record ? &record->attempt().checkpoint() : nullptr;
}

void Experiment::CheckInvariants() const {
  COVEY_CHECK(state_.tally.finished() + std::ssize(state_.unfinished) == state_.last_trial);
  COVEY_CHECK(!ended() || berths_.running() == 0);
  berths_.CheckInvariants();
  trials_.CheckInvariants();
}

}  // namespace covey::head
