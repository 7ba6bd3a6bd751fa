#pragma once

#include <string>
#include <vector>

#include "covey/v1/steering.pb.h"
#include "head/tune/folder_layout.h"
#include "head/tune/preparations.h"
#include "head/tune/trials.h"

namespace covey::head {

// Runs one experiment: decides when another point is needed and when all is over, and sees that
// each point gets exactly one result. It does no I/O, and holds only the trials that are not
// finished. Not thread-safe: owned by the head's core.
class Experiment final : private Berths::Listener {
 public:
  // Goes on from `state`, which must not have ended, and adopts the trials that it shows as
  // running. `context` must outlive this.
  Experiment(ExperimentKey key, ExperimentState state, TuneContext& context);

  // See covey.v1.Experiments. Steer applies all of the request or none.
  void Stop(bool force, const std::string& reason);
  absl::Status Steer(const v1::SteerRequest& request);
  std::vector<v1::Proposal> Proposals() const;

  // See SearchJob.
  void OnSuggested(uint64_t ticket, Suggestion suggestion);

  // Draws the consequences of the time, and of the ends of its trials' children. Call it before
  // each Cluster::Schedule.
  void Settle();

  // Adds to `batch` all that has changed since the last call. Once it has ended and this has been
  // called, it may be destroyed.
  void TakeWrites(internal::StoreBatch& batch) { ledger_.TakeWrites(key_.folder, batch); }
  bool ended() const { return HasEnded(state_.progress.state()); }

  v1::ExperimentStatus Status() const;

  // The trial that runs under `lease`, and the checkpoint from which it started. Null unless the
  // lease counts. Paths are relative.
  const v1::Trial* FindTrial(LeaseId lease) const;
  const std::string* StartingCheckpoint(LeaseId lease) const;

  const ExperimentKey& key() const { return key_; }
  const internal::ExperimentRecord& record() const { return state_.record; }

  void CheckInvariants() const;

 private:
  using Record = internal::TrialRecord;
  using State = v1::ExperimentStatus::State;

  // Berths::Listener.
  internal::Launch OnPlaced(int64_t trial, internal::AttemptRecord attempt,
                            const std::string& node) override;
  void OnReserved(int64_t trial, internal::BundleRecord bundle) override;
  void OnReport(int64_t trial, const internal::LeaseReport& report) override;
  void OnLost(int64_t trial, const std::string& why) override;
  void OnRefused(int64_t trial, const Refusal& refusal, Duration waited,
                 absl::FunctionRef<std::string()> reason) override;
  void OnOwnerEnded(const std::string& why) override;
  std::string WaitReason() const override;
  size_t CountStartable() const override;

  const v1::Experiment& spec() const { return state_.spec(); }
  bool running() const { return state_.progress.state() == v1::ExperimentStatus::RUNNING; }
  int64_t next_id() const { return state_.last_trial + 1; }
  bool AtParallelLimit() const;
  bool HasOpenProposal() const;
  Duration PlacementTimeout() const;
  std::string Explain(const Berths::Wait& wait) const;

  // The record of a trial in the queue, where the next point stands without one.
  Record& RecordOf(int64_t trial);
  void Prepare(const v1::Preparation& preparation);

  // Call after each event: gets the next point under way, and begins the end if it is time.
  void Advance();
  void Supply();
  bool WantsAnotherPoint() const;
  void JudgeProgress();
  void WindDown(State outcome, std::string reason, bool interrupt);
  void EndEarly(std::string reason);
  void End();

  const ExperimentKey key_;
  ExperimentState state_;
  TuneContext& context_;
  Ledger ledger_{state_};
  Berths berths_{context_, *this, key_.id, state_.record};
  PointSource points_{context_, key_.folder, state_};
  Trials trials_{context_, key_.folder, state_, ledger_, berths_, points_};
  Preparations preparations_{state_};

  // A full batch has started, and some of it still runs.
  bool batch_is_full_ = false;
};

}  // namespace covey::head
