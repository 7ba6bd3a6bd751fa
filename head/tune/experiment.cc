#include "head/tune/experiment.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/check.h"
#include "common/text.h"
#include "common/value.h"
#include "head/tune/verdict.h"

namespace covey::head {
namespace {

// A point that takes down one node after another must not take down all of them.
constexpr int kMostLostAttempts = 3;

}  // namespace

Experiment::Experiment(ExperimentKey key, ExperimentState state, TuneContext& context)
    : key_(std::move(key)),
      state_(std::move(state)),
      context_(context),
      command_(state_.spec()),
      searcher_(MakeSearcher(state_.spec(), state_.search_position)),
      owner_(context.cluster.AddTenant(
          *this, kRootOwner, {"experiment", ToUtf8(key_.id)},
          {Resources::FromMap(state_.spec().resources()).value_or(Resources())})) {
  state_.progress.set_on_standing_head(!context_.is_private);
  std::vector<Record*> orphans;
  for (auto& [id, record] : state_.unfinished) {
    changed_.insert(id);
    if (!record.has_attempt()) {
      pending_.insert(id);
    } else if (Restore(record)) {
      running_.emplace(LeaseId{record.attempt().lease()}, id);
    } else {
      orphans.push_back(&record);
    }
  }
  for (Record* record : orphans) OnAttemptLost(*record, "its node had left the cluster");
  if (state_.progress.interrupt()) context_.cluster.EndOwner(owner_, state_.progress.force());
  ChooseNextPoint();
  Advance();
}

bool Experiment::Restore(const Record& record) {
  const internal::AttemptRecord& attempt = record.attempt();
  return context_.cluster.Restore(owner_, LeaseId{attempt.lease()},
                                  Allocation::FromGrant(NodeId{attempt.node()}, attempt.grant()),
                                  MakeWork(record.trial()), attempt.next_sequence());
}

// Choosing and starting trials.

size_t Experiment::Wants() const {
  const bool running = state_.progress.state() == v1::ExperimentStatus::RUNNING;
  return running && HasPointsLeft() && !AtParallelLimit() ? 1 : 0;
}

bool Experiment::AtParallelLimit() const {
  return state_.spec().has_parallel() && std::ssize(running_) >= state_.spec().parallel();
}

int64_t Experiment::NextTrialId() const {
  return pending_.empty() ? state_.last_trial + 1 : *pending_.begin();
}

void Experiment::ChooseNextPoint() {
  const bool enough = state_.spec().has_trials() && state_.last_trial >= state_.spec().trials();
  next_point_ = enough ? std::nullopt : searcher_->Next();
}

Experiment::Record& Experiment::TakeNextTrial() {
  const int64_t id = NextTrialId();
  changed_.insert(id);
  Record& record = state_.unfinished[id];
  if (pending_.erase(id) == 0) {
    state_.last_trial = id;
    state_.search_position = searcher_->position();
    record.set_search_position(state_.search_position);
    record.mutable_trial()->set_id(id);
    *record.mutable_trial()->mutable_parameters() = *std::move(next_point_);
    ChooseNextPoint();
  }
  return record;
}

Tenant::Work Experiment::OnGranted(LeaseId lease, const Allocation& allocation,
                                   const std::string& node) {
  unplaceable_ = false;
  Record& record = TakeNextTrial();
  v1::Trial& trial = *record.mutable_trial();
  trial.set_state(v1::Trial::RUNNING);
  trial.set_attempts(trial.attempts() + 1);
  trial.set_node(node);
  *trial.mutable_start_time() = ToProto(context_.date);

  internal::AttemptRecord& attempt = *record.mutable_attempt();
  attempt.set_lease(Raw(lease));
  attempt.set_node(Raw(allocation.node));
  *attempt.mutable_grant() = allocation.ToGrant();
  running_.emplace(lease, trial.id());
  return MakeWork(trial);
}

Tenant::Work Experiment::MakeWork(const v1::Trial& trial) {
  const v1::Experiment& spec = state_.spec();
  Work work = {.owner = context_.cluster.AddOwner(owner_, {"trial", absl::StrCat(trial.id())})};
  internal::Launch& launch = work.launch;
  *launch.mutable_program() = command_.Render(trial.parameters(), trial.id(), trial.attempts());
  launch.set_snapshot_id(state_.record.snapshot_id());
  launch.set_keep_files(!spec.discard_files());
  launch.set_timeout_ms(ToMillis(FromProto(spec.timeout())));
  launch.set_grace_ms(ToMillis(FromProto(spec.grace())));
  launch.set_log_limit_bytes(spec.log_limit());
  *launch.mutable_metric_patterns() = spec.metrics().patterns();
  *launch.mutable_wanted_metrics() = spec.metrics().names();
  launch.add_wanted_metrics(ObjectiveMetric(spec.objective()));
  return work;
}

Duration Experiment::PlacementTimeout() const {
  if (context_.is_private) return {};
  const v1::Experiment& spec = state_.spec();
  return spec.has_placement_timeout() ? FromProto(spec.placement_timeout())
                                      : kDefaultPlacementTimeout;
}

void Experiment::OnRefused(const Refusal& refusal, Duration waited) {
  if (context_.is_private && refusal.kind == Refusal::Kind::kClosed && running_.empty()) {
    // Its one node is broken, and nobody is there to mend it.
    WindDown(v1::ExperimentStatus::FAILED, WaitReason(), false);
    return Advance();
  }
  unplaceable_ = refusal.needs_another_node();
  if (!unplaceable_ || waited < PlacementTimeout()) return;

  // Every trial asks for the same, so one fails and the other points are kept for a resume.
  std::string message = context_.cluster.WaitReason(owner_);
  if (refusal.kind == Refusal::Kind::kNoNodes) {
    message += ". Start one with `covey worker`";
  } else if (context_.cluster.table().Total().Get(refusal.resource) == 0) {
    absl::StrAppend(&message, ". Ask for none, or run it on a worker that offers ",
                    refusal.resource);
  } else {
    absl::StrAppend(&message, ". Lower resources.", absl::AsciiStrToLower(refusal.resource),
                    ", or ",
                    context_.is_private ? "run it on a larger cluster" : "add a larger worker");
  }
  v1::Trial& trial = *TakeNextTrial().mutable_trial();
  trial.set_state(v1::Trial::FAILED);
  trial.mutable_error()->set_kind(v1::TrialError::UNPLACEABLE);
  trial.mutable_error()->set_message(message);
  WindDown(v1::ExperimentStatus::FAILED, absl::StrCat("trial ", trial.id(), " ", message), false);
  Advance();
}

// The ends of attempts.

void Experiment::OnReport(LeaseId lease, const internal::LeaseReport& report) {
  Record& record = state_.unfinished.at(running_.at(lease));
  StoreOutput(record, report);
  if (!report.has_exit()) return;
  running_.erase(lease);
  OnExit(record, report.exit());
  Advance();
}

void Experiment::OnLost(LeaseId lease, const std::string& why) {
  OnAttemptLost(state_.unfinished.at(running_.extract(lease).mapped()), why);
  Advance();
}

void Experiment::StoreOutput(Record& record, const internal::LeaseReport& report) {
  v1::Trial& trial = *record.mutable_trial();
  internal::AttemptRecord& attempt = *record.mutable_attempt();
  changed_.insert(trial.id());
  attempt.set_next_sequence(report.sequence() + 1);
  if (!report.log().empty()) {
    internal::ExperimentWrite::Log& log = *write_.add_logs();
    log.set_trial(trial.id());
    log.set_attempt(trial.attempts());
    log.set_offset(attempt.log_bytes());
    log.set_data(report.log());
    attempt.set_log_bytes(attempt.log_bytes() + report.log().size());
  }
  if (!report.metrics().empty()) {
    internal::ExperimentWrite::Reports& reports = *write_.add_reports();
    reports.set_trial(trial.id());
    reports.set_attempt(trial.attempts());
    reports.set_first_step(attempt.metric_reports() + 1);
    *reports.mutable_reports() = report.metrics();
    attempt.set_metric_reports(attempt.metric_reports() + report.metrics_size());
    for (const internal::MetricReport& metrics : report.metrics()) {
      ApplyReport(state_.spec().metrics(), metrics, trial);
    }
  }
}

void Experiment::OnExit(Record& record, const internal::Exit& exit) {
  const v1::Trial& trial = record.trial();
  switch (exit.cause()) {
    case internal::Exit::STOPPED:
      // Whatever its exit status, an interrupted attempt has no result.
      if (state_.progress.outcome() == v1::ExperimentStatus::SUCCEEDED) {
        return Finish(record, v1::Trial::STOPPED);
      }
      [[fallthrough]];
    case internal::Exit::DRAINED:
    case internal::Exit::NODE_FAULT:
      return Requeue(record);
    default:
      break;
  }
  std::optional<v1::TrialError> error = Judge(state_.spec(), trial, exit);
  if (!error) return Finish(record, v1::Trial::SUCCEEDED);
  record.set_failed_attempts(record.failed_attempts() + 1);
  // A program that exits 0 without the metric has done what it was written to do.
  const bool may_do_better = error->kind() != v1::TrialError::NO_METRIC;
  if (may_do_better && record.failed_attempts() <= state_.spec().retries()) return Requeue(record);
  Finish(record, v1::Trial::FAILED, std::move(error));
}

void Experiment::OnAttemptLost(Record& record, const std::string& why) {
  if (state_.progress.interrupt()) return Requeue(record);
  record.set_lost_attempts(record.lost_attempts() + 1);
  if (record.lost_attempts() < kMostLostAttempts) return Requeue(record);
  v1::TrialError error;
  error.set_kind(v1::TrialError::NODES_LOST);
  error.set_message(
      absl::StrFormat("lost its node %d times; the last time, %s", kMostLostAttempts, why));
  Finish(record, v1::Trial::FAILED, std::move(error));
}

void Experiment::Requeue(Record& record) {
  record.clear_attempt();
  v1::Trial& trial = *record.mutable_trial();
  MakePending(trial);
  pending_.insert(trial.id());
  changed_.insert(trial.id());
}

void Experiment::Finish(Record& record, v1::Trial::State state,
                        std::optional<v1::TrialError> error) {
  v1::Trial& trial = *record.mutable_trial();
  const int64_t id = trial.id();
  trial.set_state(state);
  *trial.mutable_end_time() = ToProto(context_.date);
  KeepDeclaredMetrics(state_.spec(), trial);
  if (error) {
    if (record.attempt().log_bytes() > 0) error->set_log(LogPath(id, trial.attempts()));
    *trial.mutable_error() = *std::move(error);
  }
  record.clear_attempt();
  record.set_finish_order(state_.tally.finished() + 1);
  state_.tally.Add(record);
  *write_.add_trials() = std::move(record);
  state_.unfinished.erase(id);
  changed_.erase(id);
}

// The end of the experiment.

void Experiment::Stop(bool force, const std::string& reason) {
  if (ended()) return;
  internal::ExperimentProgress& progress = state_.progress;
  progress.set_force(progress.force() || force);
  if (progress.state() == v1::ExperimentStatus::RUNNING) {
    WindDown(v1::ExperimentStatus::STOPPED, reason, true);
  } else {
    WindDown(progress.outcome(), progress.reason(), true);
  }
  Advance();
}

void Experiment::Advance() {
  const v1::Experiment& spec = state_.spec();
  const Tally& tally = state_.tally;
  // A stop does not hide an end that the last trials reach all the same.
  const bool undecided = state_.progress.state() == v1::ExperimentStatus::RUNNING ||
                         state_.progress.outcome() == v1::ExperimentStatus::STOPPED;
  const int64_t failures = tally.failed() - state_.progress.forgiven_failures();
  if (!undecided) {
    // Only the running trials are left to wait for.
  } else if (const v1::Trial* best = tally.AtGoal()) {
    WindDown(v1::ExperimentStatus::SUCCEEDED,
             absl::StrFormat("trial %d reached the goal of %s", best->id(),
                             FormatNumber(spec.objective().goal())),
             !spec.objective().finish_running());
  } else if (spec.has_failure_limit() && failures >= spec.failure_limit()) {
    WindDown(
        v1::ExperimentStatus::FAILED,
        absl::StrCat("it reached its failure limit of ", Plural(spec.failure_limit(), "trial")),
        false);
  } else if (!HasPointsLeft() && running_.empty()) {
    const bool any = tally.succeeded() > 0;
    WindDown(any ? v1::ExperimentStatus::SUCCEEDED : v1::ExperimentStatus::FAILED,
             any ? "every point has a result" : "no trial succeeded", false);
  }
  if (state_.progress.state() == v1::ExperimentStatus::STOPPING && running_.empty()) End();
}

void Experiment::WindDown(State outcome, std::string reason, bool interrupt) {
  internal::ExperimentProgress& progress = state_.progress;
  progress.set_state(v1::ExperimentStatus::STOPPING);
  progress.set_outcome(outcome);
  progress.set_reason(std::move(reason));
  progress_changed_ = true;
  context_.cluster.Reconsider(owner_);
  if (interrupt) {
    progress.set_interrupt(true);
    context_.cluster.EndOwner(owner_, progress.force());
  }
}

void Experiment::End() {
  internal::ExperimentProgress& progress = state_.progress;
  if (progress.outcome() == v1::ExperimentStatus::SUCCEEDED) {
    for (const int64_t id : std::exchange(pending_, {})) {
      Finish(state_.unfinished.at(id), v1::Trial::STOPPED);
    }
  }
  progress.set_state(progress.outcome());
  *progress.mutable_end_time() = ToProto(context_.date);
  progress_changed_ = true;
  context_.cluster.RemoveTenant(owner_);
}

// What others see.

void Experiment::TakeWrites(internal::StoreBatch& batch) {
  if (!progress_changed_ && changed_.empty() && write_.trials().empty()) return;
  write_.set_folder(key_.folder);
  for (const int64_t id : std::exchange(changed_, {}))
    *write_.add_trials() = state_.unfinished.at(id);
  if (std::exchange(progress_changed_, false)) *write_.mutable_progress() = state_.progress;
  if (ended()) *write_.mutable_final_status() = state_.Describe();
  batch.add_experiments()->Swap(&write_);
}

v1::ExperimentStatus Experiment::Status() const {
  v1::ExperimentStatus status = state_.Describe();
  status.set_wait_reason(WaitReason());
  Locate(key_, status);
  return status;
}

std::string Experiment::WaitReason() const {
  if (state_.progress.state() != v1::ExperimentStatus::RUNNING || !HasPointsLeft()) return "";
  std::string reason = AtParallelLimit()
                           ? absl::StrCat("waits for its turn: `parallel` allows ",
                                          Plural(state_.spec().parallel(), "trial"), " at once")
                           : context_.cluster.WaitReason(owner_);
  if (reason.empty()) return "";
  if (unplaceable_) {
    absl::StrAppend(&reason, "; it fails unless a worker that fits joins within ",
                    FormatDuration(PlacementTimeout()));
  }
  return absl::StrCat("trial ", NextTrialId(), " ", reason);
}

const v1::Trial* Experiment::FindTrial(LeaseId lease) const {
  const auto found = running_.find(lease);
  return found == running_.end() ? nullptr : &state_.unfinished.at(found->second).trial();
}

void Experiment::CheckInvariants() const {
  COVEY_CHECK(state_.tally.finished() + std::ssize(state_.unfinished) == state_.last_trial);
  COVEY_CHECK(!ended() || running_.empty());
  COVEY_CHECK(running_.size() == context_.cluster.tree().LeasesBelow(owner_).size());
  for (const auto& [id, record] : state_.unfinished) {
    const v1::Trial& trial = record.trial();
    COVEY_CHECK(pending_.contains(id) == (trial.state() == v1::Trial::PENDING));
    COVEY_CHECK(record.has_attempt() == (trial.state() == v1::Trial::RUNNING));
    COVEY_CHECK(!record.has_attempt() || FindTrial(LeaseId{record.attempt().lease()}) == &trial);
  }
}

}  // namespace covey::head
