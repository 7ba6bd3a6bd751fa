// What all the schedulers share.

#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "covey/internal/schedule.pb.h"
#include "head/schedule/trial_scheduler.h"

namespace covey::head {

// The loss by which a trial is ranked.
inline constexpr double kRanksLast = std::numeric_limits<double>::infinity();
inline double RankedLoss(double loss) { return std::isfinite(loss) ? loss : kRanksLast; }

// `loss` must be finite. The mean of equal losses is exactly that loss.
void AddToMean(double loss, internal::RunningMean& running);

// Whether `trial` has a checkpoint from after `step`, if there is a step. Only such a trial is
// asked to make room: another would lose its work.
bool HasSavedSince(const v1::Trial& trial, std::optional<int64_t> step);

// Puts times and losses into the user's terms.
class Wording {
 public:
  explicit Wording(const v1::Scheduler& scheduler);

  // "step 4", or "epoch 4".
  std::string Time(double time) const;

  // The metric's value: "0.9".
  std::string Value(double loss) const;

  // "its accuracy of 0.9 " followed by `verdict`; or "it had no finite accuracy". `which` is
  // empty, or like "best ".
  std::string Judgement(absl::string_view which, double loss, absl::string_view verdict) const;

 private:
  std::string clock_;
  std::string metric_;
  bool maximizes_;
};

// A scheduler that keeps a message of the type `Record` for each trial, and derives all else from
// those.
template <typename Record>
class NotingScheduler : public TrialScheduler {
 public:
  void Restore(const v1::Trial& trial, const std::string& note) final {
    Record record;
    if (!note.starts_with(kind_) || !record.ParseFromString(note.substr(1))) return;
    const bool finished = trial.state() == v1::Trial::SUCCEEDED ||
                          trial.state() == v1::Trial::STOPPED || trial.state() == v1::Trial::FAILED;
    Recall(trial.id(), finished, records_[trial.id()] = std::move(record));
  }

  void OnAdded(const v1::Trial& trial) final {
    const auto [record, is_new] = records_.try_emplace(trial.id());
    Admit(trial.id(), is_new, record->second);
    MarkChanged(trial.id());
  }

  void OnReport(const v1::Trial& trial, double time, double loss) final {
    // Its note may have been unreadable.
    if (!records_.contains(trial.id())) OnAdded(trial);
    if (std::isfinite(time)) Judge(trial, time, RankedLoss(loss), RecordOf(trial.id()));
  }

  void OnFinished(const v1::Trial& trial) final {
    if (records_.contains(trial.id())) Dismiss(trial, RecordOf(trial.id()));
  }

  void OnIdle() override {}

  std::optional<Check> NextCheck(const v1::Trial& trial) const final {
    const auto found = records_.find(trial.id());
    return CheckAfter(found == records_.end() ? Record::default_instance() : found->second);
  }

  std::string Note(int64_t id) const final {
    const auto found = records_.find(id);
    return found == records_.end() ? "" : kind_ + found->second.SerializeAsString();
  }

 protected:
  explicit NotingScheduler(const v1::Scheduler& scheduler)
      : wording_(scheduler), kind_(static_cast<char>(scheduler.kind_case())) {}

  // These are Restore, OnAdded, OnReport, OnFinished and NextCheck, with the trial's record. Judge
  // gets a finite time and a ranked loss, and must mark the records that it changes.
  virtual void Recall(int64_t id, bool finished, const Record& record) = 0;
  virtual void Admit(int64_t id, bool is_new, Record& record) = 0;
  virtual void Judge(const v1::Trial& trial, double time, double loss, Record& record) = 0;
  virtual void Dismiss(const v1::Trial& /*trial*/, Record& /*record*/) {}
  virtual std::optional<Check> CheckAfter(const Record& record) const = 0;

  Record& RecordOf(int64_t id) { return records_.find(id)->second; }
  const Wording& wording() const { return wording_; }

  void Tell(int64_t id, Order::Kind kind, const std::string& reason = "") {
    Give({.kind = kind, .trial = id, .reason = reason});
  }

 private:
  Wording wording_;
  char kind_;
  absl::flat_hash_map<int64_t, Record> records_;
};

}  // namespace covey::head
