// The starts and the ends of attempts. What happens in between is in trials_reports.cc.

#include "head/tune/trials.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/check.h"
#include "common/report.h"
#include "common/text.h"
#include "head/tune/checkpoints.h"
#include "head/tune/folder_layout.h"
#include "head/tune/intake.h"
#include "head/tune/objectives.h"
#include "head/tune/verdict.h"

namespace covey::head {
namespace {

// A point that takes down one node after another must not take down all of them.
constexpr int kMostLostAttempts = 3;

}  // namespace

Trials::Trials(TuneContext& context, const std::string& folder, ExperimentState& state,
               Ledger& ledger, Berths& berths, PointSource& points)
    : context_(context),
      state_(state),
      spec_(state.spec()),
      ledger_(ledger),
      berths_(berths),
      points_(points),
      launches_(state.record, folder),
      usual_needs_(Needs::From(spec_.resources(), spec_.children()).value_or(Needs{{Resources()}})),
      judged_(JudgedMetrics(spec_)),
      scheduler_(MakeTrialScheduler(spec_, *this)) {}

void Trials::Restore() {
  if (scheduler_) {
    state_.ForEachTrial(
        [&](const Record& record) { scheduler_->Restore(record.trial(), record.schedule_note()); });
    for (const int64_t id : state_.revived) scheduler_->OnAdded(ledger_.Find(id)->trial());
  }
  std::vector<int64_t> orphans;
  for (auto& [id, record] : state_.unfinished) {
    if (record.has_attempt()) {
      RestoreAttempt(record, orphans);
    } else if (record.trial().state() == v1::Trial::PAUSED) {
      paused_.insert(id);
    } else if (record.trial().state() == v1::Trial::PENDING) {
      Requeue(record);
    }
  }
  // The end of one trial may end others.
  for (const int64_t id : orphans) {
    if (ledger_.Find(id)) OnLost(ledger_.Change(id), "its node had left the cluster");
  }
  for (const int64_t id : state_.dropped) {
    if (ledger_.Find(id)) Drop(ledger_.Change(id), true);
  }
  FollowOrders();
}

void Trials::RestoreAttempt(Record& record, std::vector<int64_t>& orphans) {
  const Attempt& attempt = record.attempt();
  const Needs needs = NeedsOf(record);
  if (!berths_.Restore(record.trial().id(), needs, attempt,
                       launches_.LaunchFor(record, needs, NextCheck(record)))) {
    return orphans.push_back(record.trial().id());
  }
  if (spec_.has_function() && attempt.answered() > 0) {
    context_.cluster.Direct(LeaseId{attempt.lease()},
                            launches_.DirectiveFor(record, NextCheck(record)));
  } else if (attempt.fate() != Attempt::OPEN) {
    untold_.insert(record.trial().id());
  }
}

bool Trials::OthersWait() const {
  // A batch, or a searcher that needs a result, would give the room to nobody.
  return berths_.queued() > 0 ||
         (!points_.ended() && !points_.needs_a_result() && !spec_.in_batches());
}

Needs Trials::NeedsOf(const Record& record) const {
  if (record.bundles().empty()) return usual_needs_;
  Needs needs = {.strategy = record.strategy()};
  for (const internal::Amounts& bundle : record.bundles()) {
    needs.bundles.push_back(Resources::FromProto(bundle));
  }
  return needs;
}

std::optional<TrialScheduler::Check> Trials::NextCheck(const Record& record) const {
  return scheduler_ ? scheduler_->NextCheck(record.trial()) : std::nullopt;
}

// Starting.

Trials::Record& Trials::Add(absl::FunctionRef<void(Record&)> prepare) {
  Suggestion suggestion = points_.Take();
  Record& record = ledger_.Add();
  record.set_search_position(suggestion.position);
  record.set_search_note(std::move(suggestion.note));
  *record.mutable_trial()->mutable_parameters() = std::move(suggestion.point);
  prepare(record);
  if (!suggestion.checkpoint.empty()) {
    v1::Report parent;
    parent.set_checkpoint(suggestion.checkpoint);
    CopyCheckpoint(spec_.checkpoints(), parent, record, ledger_.write());
  }
  ledger_.Announce(record);
  points_.Observe(record);
  if (scheduler_) scheduler_->OnAdded(record.trial());
  return record;
}

void Trials::Queue(const Record& record) {
  const v1::Trial& trial = record.trial();
  Turn turn = {.trial = trial.id()};
  if (record.yielded()) {
    turn = {Turn::Rank::kYielded, trial.step(), trial.id()};
  } else if (trial.attempts() > 0) {
    turn.rank = Turn::Rank::kAgain;
  }
  berths_.Queue(turn, NeedsOf(record));
}

internal::Launch Trials::Start(Record& record, Attempt attempt, const std::string& node) {
  v1::Trial& trial = *record.mutable_trial();
  trial.set_state(v1::Trial::RUNNING);
  trial.set_attempts(trial.attempts() + 1);
  trial.set_node(node);
  *trial.mutable_start_time() = ToProto(context_.date);
  record.clear_yielded();
  *record.mutable_attempt() = std::move(attempt);
  Rewind(record);
  ledger_.Announce(record);
  return launches_.LaunchFor(record, NeedsOf(record), NextCheck(record));
}

void Trials::OnPrepared(Record& record) {
  unprepared_.erase(record.trial().id());
  record.clear_clone();
  Requeue(record);
}

// The ends of attempts.

void Trials::OnExit(Record& record, const internal::Exit& exit) {
  const Attempt& attempt = record.attempt();
  std::optional<v1::TrialError> error = Judge(spec_, record.trial(), exit);
  const bool interrupted =
      exit.cause() == internal::Exit::STOPPED || exit.cause() == internal::Exit::DRAINED ||
      exit.cause() == internal::Exit::NODE_FAULT || (error && berths_.LostItsReservation(attempt));
  if (attempt.fate() != Attempt::OPEN) {
    // A command may have come to an end of its own before it could be told. A function that throws
    // while it ends may not have saved its last checkpoint.
    const bool has_own_end = spec_.has_function() ? error && error->kind() == v1::TrialError::RAISED
                                                  : attempt.fate() != Attempt::SUCCEEDED;
    if (interrupted || !has_own_end || record.has_clone() || record.trial().has_error()) {
      return MeetFate(record);
    }
    record.mutable_trial()->clear_reason();
  }
  if (interrupted) {
    // Whatever its exit status, an interrupted attempt has no result.
    if (state_.progress.outcome() != v1::ExperimentStatus::SUCCEEDED) return Requeue(record);
    return DropAtEnd(record);
  }
  if (exit.cause() == internal::Exit::TIMED_OUT && launches_.HasStopTime(attempt)) {
    record.mutable_trial()->set_reason(
        absl::StrCat("was stopped at its time limit of ",
                     FormatNumber(spec_.stop_at().at(std::string(kSecondsMetric))), " s"));
    return Drop(record, true);
  }
  error ? OnFailedAttempt(record, *std::move(error)) : Finish(record, v1::Trial::SUCCEEDED);
}

void Trials::OnFailedAttempt(Record& record, v1::TrialError error) {
  record.set_failed_attempts(record.failed_attempts() + 1);
  // A program that exits 0 without the metric has done what it was written to do.
  const bool may_do_better = error.kind() != v1::TrialError::NO_METRIC;
  if (!may_do_better || record.failed_attempts() > spec_.retries()) {
    return Fail(record, std::move(error));
  }
  if (record.trial().has_last_report()) KeepStanding(record);
  // Only a client that listens ever sees a pending trial's error.
  v1::Trial& trial = *record.mutable_trial();
  trial.set_state(v1::Trial::PENDING);
  *trial.mutable_error() = std::move(error);
  ledger_.Announce(record);
  Requeue(record);
}

void Trials::OnLost(Record& record, const std::string& why) {
  untold_.erase(record.trial().id());
  if (record.attempt().fate() != Attempt::OPEN) {
    MeetFate(record);
  } else if (state_.progress.interrupt() || berths_.owner_has_ended()) {
    Requeue(record);
  } else if (record.lost_attempts() + 1 < kMostLostAttempts) {
    record.set_lost_attempts(record.lost_attempts() + 1);
    Requeue(record);
  } else {
    v1::TrialError error;
    error.set_kind(v1::TrialError::NODES_LOST);
    error.set_message(
        absl::StrFormat("lost its node %d times; the last time, %s", kMostLostAttempts, why));
    Fail(record, std::move(error));
  }
  FollowOrders();
}

void Trials::MeetFate(Record& record) {
  switch (record.attempt().fate()) {
    case Attempt::SUCCEEDED:
      if (auto error = Judge(spec_, record.trial(), {})) return Fail(record, *std::move(error));
      return Finish(record, v1::Trial::SUCCEEDED);
    case Attempt::STOPPED:
      return record.trial().has_error() ? Fail(record, record.trial().error()) : Drop(record, true);
    case Attempt::PAUSED:
      return Pause(record);
    default:
      KeepStanding(record);
      return Requeue(record);
  }
}

void Trials::Requeue(Record& record) {
  v1::Trial& trial = *record.mutable_trial();
  const bool is_news = trial.state() != v1::Trial::PENDING;
  record.clear_attempt();
  MakePending(trial);
  paused_.erase(trial.id());
  berths_.Unqueue(trial.id());
  if (is_news) ledger_.Announce(record);
  if (record.has_clone()) {
    if (spec_.client().prepares()) return void(unprepared_.insert(trial.id()));
    trial.mutable_parameters()->Swap(record.mutable_clone()->mutable_parameters());
    record.clear_clone();
  }
  Queue(record);
}

void Trials::Pause(Record& record) {
  KeepStanding(record);
  record.clear_attempt();
  record.mutable_trial()->set_state(v1::Trial::PAUSED);
  berths_.Unqueue(record.trial().id());
  paused_.insert(record.trial().id());
  ledger_.Announce(record);
}

void Trials::Fail(Record& record, v1::TrialError error) {
  v1::Trial& trial = *record.mutable_trial();
  if (record.attempt().log_bytes() > 0) error.set_log(LogPath(trial.id(), trial.attempts()));
  *trial.mutable_error() = std::move(error);
  Finish(record, v1::Trial::FAILED);
}

void Trials::Drop(Record& record, bool ranked) {
  record.set_ranked(ranked);
  Finish(record, v1::Trial::STOPPED);
}

void Trials::DropAtEnd(Record& record) {
  record.mutable_trial()->set_reason("was stopped with its experiment: " +
                                     state_.progress.reason());
  Drop(record, state_.progress.ranks_stopped() || record.has_standing());
}

void Trials::Finish(Record& record, v1::Trial::State state) {
  v1::Trial& trial = *record.mutable_trial();
  const int64_t id = trial.id();
  FallBackOnStanding(state, record);
  trial.set_state(state);
  *trial.mutable_end_time() = ToProto(context_.date);
  if (state != v1::Trial::FAILED && trial.has_last_report()) {
    trial.mutable_last_report()->set_done(true);
  }
  KeepDeclaredMetrics(spec_, judged_, trial);
  record.clear_attempt();
  record.clear_clone();
  berths_.Unqueue(id);
  paused_.erase(id);
  unprepared_.erase(id);
  if (scheduler_) {
    finishing_ = id;
    scheduler_->OnFinished(trial);
    finishing_ = 0;
    record.set_schedule_note(scheduler_->Note(id));
  }
  ledger_.Retire(record, [&](const Record& finished) { points_.Observe(finished); });
}

void Trials::CheckInvariants() const {
  size_t running = 0;
  for (const auto& [id, record] : state_.unfinished) {
    const v1::Trial::State state = record.trial().state();
    running += record.has_attempt() ? 1 : 0;
    COVEY_CHECK(record.has_attempt() == (state == v1::Trial::RUNNING));
    COVEY_CHECK(!record.has_attempt() || berths_.TrialOf(LeaseId{record.attempt().lease()}) == id);
    COVEY_CHECK(paused_.contains(id) == (state == v1::Trial::PAUSED));
    COVEY_CHECK(HasEnded(state_.progress.state()) ||
                (berths_.IsQueued(id) != unprepared_.contains(id)) ==
                    (state == v1::Trial::PENDING));
  }
  COVEY_CHECK(running == berths_.running() && untold_.empty());
}

}  // namespace covey::head
