#pragma once

#include <memory>
#include <optional>
#include <string>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/time/time.h>

#include "head/cluster/cluster.h"
#include "head/search/searcher.h"
#include "head/spec/command_template.h"
#include "head/tune/experiment_state.h"
#include "head/tune/folder_layout.h"

namespace covey::head {

// What all the experiments of one head share.
struct TuneContext {
  Cluster& cluster;

  // No more nodes will join, so what does not fit now never will.
  bool is_private = false;

  // The date, as of the present event.
  absl::Time date;
};

// Runs one experiment: chooses its points, and sees that each gets exactly one result. It does no
// I/O, and holds only the trials that are not finished. Not thread-safe: owned by the head's core.
class Experiment final : public Tenant {
 public:
  // Goes on from `state`, which must not have ended, and adopts the trials that it shows as
  // running. `context` must outlive this.
  Experiment(ExperimentKey key, ExperimentState state, TuneContext& context);

  // See covey.v1.Experiments.Stop.
  void Stop(bool force, const std::string& reason);

  // Adds to `batch` all that has changed since the last call. Once it has ended and this has been
  // called, it may be destroyed.
  void TakeWrites(internal::StoreBatch& batch);
  bool ended() const { return HasEnded(state_.progress.state()); }

  v1::ExperimentStatus Status() const;

  // The trial that runs under `lease`, or null.
  const v1::Trial* FindTrial(LeaseId lease) const;

  const ExperimentKey& key() const { return key_; }
  const internal::ExperimentRecord& record() const { return state_.record; }
  OwnerId owner() const { return owner_; }

  void CheckInvariants() const;

  // Tenant.
  size_t Wants() const override;
  std::string WaitReason() const override;
  Work OnGranted(LeaseId lease, const Allocation& allocation, const std::string& node) override;
  void OnRefused(const Refusal& refusal, Duration waited) override;
  void OnReport(LeaseId lease, const internal::LeaseReport& report) override;
  void OnLost(LeaseId lease, const std::string& why) override;

 private:
  using Record = internal::TrialRecord;
  using State = v1::ExperimentStatus::State;

  bool HasPointsLeft() const { return !pending_.empty() || next_point_; }
  bool AtParallelLimit() const;
  int64_t NextTrialId() const;
  Duration PlacementTimeout() const;

  bool Restore(const Record& record);
  void ChooseNextPoint();
  Record& TakeNextTrial();
  Work MakeWork(const v1::Trial& trial);

  void StoreOutput(Record& record, const internal::LeaseReport& report);
  void OnExit(Record& record, const internal::Exit& exit);
  void OnAttemptLost(Record& record, const std::string& why);

  // Each ends the present attempt, if there is one. Finish destroys `record`.
  void Requeue(Record& record);
  void Finish(Record& record, v1::Trial::State state, std::optional<v1::TrialError> error = {});

  // Ends the experiment, or begins to, if it is time.
  void Advance();
  void WindDown(State outcome, std::string reason, bool interrupt);
  void End();

  const ExperimentKey key_;
  ExperimentState state_;
  TuneContext& context_;
  const CommandTemplate command_;
  const std::unique_ptr<Searcher> searcher_;
  const OwnerId owner_;

  // Chosen, and recorded only once it becomes a trial.
  std::optional<v1::Point> next_point_;

  absl::btree_set<int64_t> pending_;
  absl::flat_hash_map<LeaseId, int64_t> running_;

  // It was last refused because no node is large enough.
  bool unplaceable_ = false;

  // What TakeWrites has yet to give: finished trials and output are in `write_`, and unfinished
  // trials, which may change many times in one step, in `changed_`.
  internal::ExperimentWrite write_;
  absl::btree_set<int64_t> changed_;
  bool progress_changed_ = true;
};

}  // namespace covey::head
