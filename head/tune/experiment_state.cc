#include "head/tune/experiment_state.h"

namespace covey::head {

constexpr int kMostRunningShown = 20;

void MakePending(v1::Trial& trial) {
  trial.set_state(v1::Trial::PENDING);
  trial.clear_error();
  trial.clear_metrics();
}

bool HasEnded(v1::ExperimentStatus::State state) {
  return state >= v1::ExperimentStatus::SUCCEEDED;
}

ExperimentState::ExperimentState(internal::ExperimentRecord submitted)
    : record(std::move(submitted)), tally(spec().objective()) {
  progress.set_state(v1::ExperimentStatus::RUNNING);
}

void ExperimentState::Load(internal::TrialRecord trial) {
  last_trial = trial.trial().id();
  search_position = trial.search_position();
  if (trial.finish_order() > 0) {
    tally.Add(trial);
  } else {
    unfinished.emplace(last_trial, std::move(trial));
  }
}

bool ExperimentState::CanResume() const {
  if (progress.state() != v1::ExperimentStatus::FAILED) {
    return progress.state() != v1::ExperimentStatus::SUCCEEDED;
  }
  return !unfinished.empty() || !spec().has_trials() || last_trial < spec().trials();
}

void ExperimentState::Reopen() {
  // A head that died while it wound down for the goal or the failure limit had not ended yet, and
  // both are judged again from the trials.
  const bool failed = progress.state() == v1::ExperimentStatus::FAILED;
  const int64_t forgiven = failed ? tally.failed() : progress.forgiven_failures();
  progress.Clear();
  progress.set_state(v1::ExperimentStatus::RUNNING);
  progress.set_forgiven_failures(forgiven);
  for (auto& [id, trial] : unfinished) {
    trial.clear_attempt();
    MakePending(*trial.mutable_trial());
  }
}

v1::ExperimentStatus ExperimentState::Describe() const {
  v1::ExperimentStatus status;
  status.set_name(spec().name());
  status.set_state(progress.state());
  status.set_state_reason(progress.reason());
  *status.mutable_submit_time() = record.submit_time();
  if (progress.has_end_time()) *status.mutable_end_time() = progress.end_time();
  tally.Describe(status);

  v1::TrialCounts& counts = *status.mutable_counts();
  if (spec().has_trials()) counts.set_planned(spec().trials());
  for (const auto& [id, stored] : unfinished) {
    const v1::Trial& trial = stored.trial();
    if (trial.state() == v1::Trial::RUNNING) {
      counts.set_running(counts.running() + 1);
      if (status.running_size() < kMostRunningShown) *status.add_running() = trial;
    } else if (trial.state() == v1::Trial::FAILED) {
      // It found no node. It is kept out of the tally, since a resume takes the failure back.
      counts.set_failed(counts.failed() + 1);
      v1::FailureGroup& group = *status.add_failures();
      group.set_count(1);
      group.add_ids(id);
      *group.mutable_first() = trial;
    } else {
      counts.set_pending(counts.pending() + 1);
    }
  }
  return status;
}

}  // namespace covey::head
