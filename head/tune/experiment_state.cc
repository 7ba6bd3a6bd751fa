#include "head/tune/experiment_state.h"

#include <algorithm>
#include <deque>
#include <tuple>
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/clock.h"
#include "common/text.h"
#include "head/search/searcher.h"
#include "head/spec/amend.h"
#include "head/tune/checkpoints.h"

namespace covey::head {
namespace {

constexpr int kMostRunningShown = 20;

// Its searcher, its scheduler or its client's folders are rebuilt from the finished trials.
bool NeedsPast(const internal::ExperimentRecord& record) {
  const v1::Experiment& spec = record.experiment();
  return Learns(spec) || spec.has_scheduler() || spec.client().prepares() ||
         record.trials_of_earlier_spaces() > 0;
}

// All that can make an experiment longer.
auto LimitsOf(const internal::ExperimentRecord& record) {
  const v1::Experiment& spec = record.experiment();
  return std::tuple(spec.trials(), record.trials_of_earlier_spaces(), FromProto(spec.time_budget()),
                    spec.objective().has_goal(), spec.objective().goal());
}

}  // namespace

void MakePending(v1::Trial& trial) {
  const bool was_paused = trial.state() == v1::Trial::PAUSED;
  trial.set_state(v1::Trial::PENDING);
  trial.clear_error();
  if (was_paused || trial.has_checkpoint() || trial.has_last_report()) return;
  trial.clear_metrics();
  trial.clear_step();
}

bool HasEnded(v1::ExperimentStatus::State state) {
  return state >= v1::ExperimentStatus::SUCCEEDED;
}

ExperimentState::ExperimentState(internal::ExperimentRecord submitted, Purpose purpose)
    : record(std::move(submitted)),
      tally(spec()),
      purpose_(purpose),
      keeps_past_(purpose == Purpose::kToResume ||
                  (purpose == Purpose::kToGoOn && NeedsPast(record))) {
  progress.set_state(v1::ExperimentStatus::RUNNING);
}

void ExperimentState::Load(internal::TrialRecord trial) {
  last_trial = trial.trial().id();
  last_finish_order = std::max(last_finish_order, trial.finish_order());
  if (last_trial > record.trials_of_earlier_spaces()) search_position = trial.search_position();
  if (purpose_ == Purpose::kToGoOn ||
      (purpose_ == Purpose::kToResume && !HasEnded(progress.state()))) {
    RemoveDroppedCheckpoints(trial, litter);
  }
  if (trial.finish_order() == 0) return void(unfinished.emplace(last_trial, std::move(trial)));
  tally.Add(trial);
  if (keeps_past_) past_.push_back(trial.SerializeAsString());
}

void ExperimentState::ForEachTrial(
    absl::FunctionRef<void(const internal::TrialRecord&)> use) const {
  auto next = unfinished.begin();
  internal::TrialRecord finished;
  for (const std::string& bytes : past_) {
    COVEY_CHECK(finished.ParseFromString(bytes));
    for (; next != unfinished.end() && next->first < finished.trial().id(); ++next) {
      use(next->second);
    }
    use(finished);
  }
  for (; next != unfinished.end(); ++next) use(next->second);
}

void ExperimentState::ForgetPast() {
  past_.clear();
  past_.shrink_to_fit();
}

absl::Status ExperimentState::Change(const v1::ResumeRequest& request) {
  std::deque<v1::Point> copies;
  std::vector<const v1::Point*> points;
  ForEachTrial([&](const internal::TrialRecord& trial) {
    points.push_back(&copies.emplace_back(trial.trial().parameters()));
  });
  COVEY_ASSIGN_OR_RETURN(Amended amended, Amend(spec(), request, points));
  *record.mutable_experiment() = std::move(amended.experiment);
  record_changed = true;
  if (amended.has_new_space) {
    record.set_trials_of_earlier_spaces(last_trial);
    search_position = 0;
  }
  return absl::OkStatus();
}

void ExperimentState::Revive(v1::ResumeRequest::Failed wish) {
  tally = Tally(spec());
  internal::TrialRecord trial;
  for (std::string& bytes : std::exchange(past_, {})) {
    COVEY_CHECK(trial.ParseFromString(bytes));
    if (trial.trial().error().kind() != v1::TrialError::UNPLACEABLE &&
        (trial.trial().state() != v1::Trial::FAILED || wish == v1::ResumeRequest::STAY_FAILED)) {
      tally.Add(trial);
      if (NeedsPast(record)) past_.push_back(std::move(bytes));
      continue;
    }
    trial.clear_finish_order();
    trial.clear_failed_attempts();
    trial.clear_lost_attempts();
    trial.mutable_trial()->clear_end_time();
    if (wish == v1::ResumeRequest::START_AGAIN) {
      trial.mutable_trial()->clear_checkpoint();
      trial.clear_standing();
    }
    revived.push_back(trial.trial().id());
    unfinished.emplace(revived.back(), trial);
  }
}

absl::StatusOr<bool> ExperimentState::Resume(const v1::ResumeRequest& request,
                                             const internal::TrialProgram* program) {
  if (spec().has_function() != (program != nullptr)) {
    return absl::FailedPreconditionError(
        program ? "its trials run a command; resume it with `covey resume`"
                : "its trials run a function, so only its program can resume it, as with "
                  "Tuner.restore");
  }
  if (program) {
    *record.mutable_program() = *program;
    record_changed = true;
  }
  const bool has_succeeded = progress.state() == v1::ExperimentStatus::SUCCEEDED;
  const auto before = LimitsOf(record);
  if (request.has_trials() || request.has_experiment()) COVEY_RETURN_IF_ERROR(Change(request));
  const bool has_grown = request.has_trials() || LimitsOf(record) != before;
  // One that has succeeded, as at its time budget, gets no new points unless they are asked for.
  const bool exhausted = !has_grown && (has_succeeded || progress.exhausted());

  for (const auto& [id, trial] : unfinished) {
    if (request.drop_unfinished() && trial.trial().attempts() > 0) dropped.push_back(id);
  }
  Revive(request.failed());

  const bool has_points = !exhausted && (!spec().has_trials() || last_trial < spec().trials());
  const bool has_verdict = has_succeeded || progress.state() == v1::ExperimentStatus::FAILED;
  if (has_verdict && !has_points && unfinished.empty()) return false;
  if (has_succeeded && !has_grown && revived.empty()) return false;
  if (const v1::Trial* best = tally.AtGoal(); best && has_succeeded) {
    return absl::FailedPreconditionError(
        absl::StrCat("trial ", best->id(), " has reached its goal of ",
                     FormatNumber(spec().objective().goal()), "; to go on, change the goal"));
  }
  // What was decided for a trial stands, so its attempt stays, on no node, until the experiment
  // finds it lost.
  std::map<int64_t, internal::TrialRecord> decided;
  for (const auto& [id, trial] : unfinished) {
    if (trial.attempt().fate() != internal::AttemptRecord::OPEN) decided[id] = trial;
  }
  Reopen();
  for (auto& [id, trial] : decided) {
    trial.mutable_attempt()->clear_node();
    trial.mutable_attempt()->clear_bundles();
    unfinished[id] = std::move(trial);
  }
  progress.set_exhausted(exhausted);
  if (has_succeeded) progress.set_forgiven_failures(tally.failed());
  // A budget that is used up would end it again at once, so it counts anew.
  if (progress.seconds_used() >=
      std::chrono::duration<double>(FromProto(spec().time_budget())).count()) {
    progress.clear_seconds_used();
  }
  return true;
}

void ExperimentState::Reopen() {
  // A head that died while it wound down for the goal or the failure limit had not ended yet, and
  // both are judged again from the trials.
  const bool failed = progress.state() == v1::ExperimentStatus::FAILED;
  internal::ExperimentProgress reopened;
  reopened.set_state(v1::ExperimentStatus::RUNNING);
  reopened.set_forgiven_failures(failed ? tally.failed()
                                        : std::min(progress.forgiven_failures(), tally.failed()));
  reopened.set_seconds_used(progress.seconds_used());
  progress = std::move(reopened);
  for (auto& [id, trial] : unfinished) {
    trial.clear_attempt();
    if (trial.trial().state() != v1::Trial::PAUSED) MakePending(*trial.mutable_trial());
  }
}

v1::ExperimentStatus ExperimentState::Describe() const {
  v1::ExperimentStatus status;
  status.set_name(spec().name());
  status.set_state(progress.state());
  status.set_state_reason(progress.reason());
  *status.mutable_submit_time() = record.submit_time();
  if (progress.has_end_time()) *status.mutable_end_time() = progress.end_time();
  status.set_runs_function(spec().has_function());
  tally.Describe(status);

  v1::TrialCounts& counts = *status.mutable_counts();
  if (spec().has_trials()) counts.set_planned(spec().trials());
  // Some searches find out only as they go that they have fewer points.
  if (progress.exhausted()) counts.set_planned(last_trial);
  for (const auto& [id, stored] : unfinished) {
    const v1::Trial& trial = stored.trial();
    if (trial.state() == v1::Trial::RUNNING) {
      counts.set_running(counts.running() + 1);
      if (status.running_size() < kMostRunningShown) *status.add_running() = Summary(trial);
    } else if (trial.state() == v1::Trial::FAILED) {
      // It found no node. It is kept out of the tally, since a resume takes the failure back.
      counts.set_failed(counts.failed() + 1);
      v1::FailureGroup& group = *status.add_failures();
      group.set_count(1);
      group.add_ids(id);
      *group.mutable_first() = Summary(trial);
    } else if (trial.state() == v1::Trial::PAUSED) {
      counts.set_paused(counts.paused() + 1);
    } else {
      counts.set_pending(counts.pending() + 1);
    }
  }
  const auto has_checkpoint = [](const auto& entry) {
    return entry.second.trial().has_checkpoint();
  };
  if (spec().scheduler().has_population() && tally.succeeded() > 0 && !tally.has_checkpoint() &&
      std::ranges::none_of(unfinished, has_checkpoint)) {
    status.set_notice(
        absl::StrCat("no trial has saved a checkpoint, so none can be cloned",
                     spec().has_function() ? "" : "; save one, and print covey-checkpoint=PATH"));
  }
  return status;
}

}  // namespace covey::head
