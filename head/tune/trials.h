#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>

#include "head/tune/berths.h"
#include "head/tune/launches.h"
#include "head/tune/ledger.h"
#include "head/tune/point_source.h"

namespace covey::head {

// Takes each of an experiment's trials from its point to its one result: through the queue, its
// attempts, and what the scheduler and the client say of its reports.
//
// An unfinished trial runs, is in the queue, is paused, is a clone that waits for its client, or
// has found no node.
class Trials final : private TrialScheduler::Trials {
 public:
  using Record = internal::TrialRecord;

  // All must outlive this. Call Restore before all else.
  Trials(TuneContext& context, const std::string& folder, ExperimentState& state, Ledger& ledger,
         Berths& berths, PointSource& points);

  // Adopts the trials that the state shows as running, and queues those that are pending.
  void Restore();

  // Makes the next point a trial. It is not queued. `prepare` may change it first.
  Record& Add(absl::FunctionRef<void(Record&)> prepare);
  void Queue(const Record& record);

  // Those of a trial that has none of its own.
  const Needs& usual_needs() const { return usual_needs_; }

  const Launches& launches() const { return launches_; }

  // See Berths::Listener.
  internal::Launch Start(Record& record, internal::AttemptRecord attempt, const std::string& node);
  void OnReport(Record& record, const internal::LeaseReport& report);
  void OnLost(Record& record, const std::string& why);

  void OnRuling(const v1::Ruling& ruling);

  // Clones that wait for a Preparation, and how one goes on once `record` has it.
  const absl::btree_set<int64_t>& unprepared() const { return unprepared_; }
  void OnPrepared(Record& record);

  // Call when nothing else can happen: it ends the pause of at least one trial.
  bool has_paused() const { return !paused_.empty(); }
  void Unpause();

  // For a trial that does not run. They destroy `record`.
  void Fail(Record& record, v1::TrialError error);
  void DropAtEnd(Record& record);

  // Carries out what the scheduler has ordered. Call it after Add and Fail.
  void FollowOrders();

  // Why the experiment cannot go on, if a report has shown that.
  const std::string& fatal() const { return fatal_; }

  void CheckInvariants() const;

 private:
  using Attempt = internal::AttemptRecord;
  using Order = TrialScheduler::Order;

  // TrialScheduler::Trials.
  const v1::Trial* Find(int64_t id) const override;
  bool OthersWait() const override;
  bool MoreMayCome() const override { return !points_.ended(); }

  Needs NeedsOf(const Record& record) const;
  std::optional<TrialScheduler::Check> NextCheck(const Record& record) const;
  void RestoreAttempt(Record& record, std::vector<int64_t>& orphans);

  // In trials_reports.cc.
  void Take(Record& record, v1::Report& report);
  bool LacksMetric(Record& record, const v1::Report& report);
  void Decide(Record& record, v1::Report& report);
  void Answer(Record& record);
  void Carry(Order& order, Record& record);
  void Clone(Order& order, Record& record);
  void SetFate(Record& record, Attempt::Fate fate);
  void EnforceFates();

  void OnExit(Record& record, const internal::Exit& exit);
  void OnFailedAttempt(Record& record, v1::TrialError error);
  void MeetFate(Record& record);

  // Each ends the present attempt, if there is one. The last two destroy `record`.
  void Requeue(Record& record);
  void Pause(Record& record);
  void Drop(Record& record, bool ranked);
  void Finish(Record& record, v1::Trial::State state);

  TuneContext& context_;
  ExperimentState& state_;
  const v1::Experiment& spec_;
  Ledger& ledger_;
  Berths& berths_;
  PointSource& points_;
  const Launches launches_;
  const Needs usual_needs_;
  const std::vector<std::string> judged_;

  // Null if there is none.
  const std::unique_ptr<TrialScheduler> scheduler_;

  // The trials whose last reports are being taken, and whose end the scheduler is being told of.
  int64_t exiting_ = 0;
  int64_t finishing_ = 0;

  absl::btree_set<int64_t> paused_;
  absl::btree_set<int64_t> unprepared_;

  // Running trials that do not know their fate yet, which can therefore still be taken back.
  absl::btree_set<int64_t> untold_;

  std::string fatal_;
};

}  // namespace covey::head
