// The reports of running trials, and what the stopping rules, the client and the scheduler make of
// them.

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/report.h"
#include "common/value.h"
#include "head/tune/checkpoints.h"
#include "head/tune/folder_layout.h"
#include "head/tune/intake.h"
#include "head/tune/objectives.h"
#include "head/tune/trials.h"
#include "head/tune/verdict.h"

namespace covey::head {
namespace {

// A command may print the metrics of one step on several lines, so its earlier ones count too.
std::optional<double> LatestValue(const v1::Trial& trial, const v1::Report& report,
                                  const std::string& name) {
  if (const std::optional<double> value = FindMetric(report, name)) return value;
  const auto earlier = trial.metrics().find(name);
  return earlier == trial.metrics().end() ? std::nullopt : std::optional(earlier->second);
}

bool MeetsStoppingRule(const v1::Experiment& experiment, const v1::Trial& trial,
                       const v1::Report& report) {
  const auto is_met = [&](const auto& rule) {
    const std::optional<double> value = LatestValue(trial, report, rule.first);
    return value && *value >= rule.second;
  };
  return report.done() ||
         std::any_of(experiment.stop_at().begin(), experiment.stop_at().end(), is_met);
}

bool AwaitsAnswer(const internal::AttemptRecord& attempt) {
  return attempt.waited() > attempt.answered();
}

}  // namespace

void Trials::OnReport(Record& record, const internal::LeaseReport& report) {
  Attempt& attempt = *record.mutable_attempt();
  attempt.set_next_sequence(report.sequence() + 1);
  // Its lease is gone already, so there is nobody to tell anything.
  exiting_ = report.has_exit() ? record.trial().id() : 0;
  TakeLog(report.log(), record, ledger_.write());
  if (!report.metrics().empty()) {
    internal::ExperimentWrite::Entry& entry = *ledger_.write().add_journal();
    entry.set_trial(record.trial().id());
    entry.set_attempt(record.trial().attempts());
    entry.set_first_line(attempt.metric_reports() + 1);
    *entry.mutable_reports() = report.metrics();
    attempt.set_metric_reports(attempt.metric_reports() + report.metrics_size());
    for (v1::Report& taken : *entry.mutable_reports()) Take(record, taken);
  }
  if (std::exchange(exiting_, 0) == 0) return;
  OnExit(record, report.exit());
  FollowOrders();
}

void Trials::Take(Record& record, v1::Report& report) {
  Attempt& attempt = *record.mutable_attempt();
  const bool is_step = Stamp(spec_, record, report);
  // A command prints on until the signal comes. Its result stays the one that met the rule.
  if (attempt.fate() != Attempt::SUCCEEDED && !record.has_clone()) {
    ApplyReport(spec_, judged_, report, *record.mutable_trial());
    if (report.step() > record.standing().step() && is_step) record.clear_standing();
  }
  if (report.upload() > 0 && record.has_clone()) {
    ledger_.write().add_removals(IncomingPath(LeaseId{attempt.lease()}, report.upload()));
  } else if (report.upload() > 0) {
    CommitCheckpoint(spec_.checkpoints(), record, report, ledger_.write());
  }
  if (report.waits() && is_step) attempt.set_waited(report.number());
  if (attempt.fate() != Attempt::OPEN || !is_step || LacksMetric(record, report)) {
    return Answer(record);
  }
  if (spec_.client().rules() && AwaitsAnswer(attempt)) return;
  Decide(record, report);
}

bool Trials::LacksMetric(Record& record, const v1::Report& report) {
  if (!spec_.function().strict()) return false;
  std::optional<v1::TrialError> error = CheckReport(spec_, judged_, report);
  if (!error) return false;
  if (fatal_.empty()) fatal_ = absl::StrCat("trial ", record.trial().id(), " ", error->message());
  *record.mutable_trial()->mutable_error() = *std::move(error);
  SetFate(record, Attempt::STOPPED);
  return true;
}

void Trials::OnRuling(const v1::Ruling& ruling) {
  const Record* found = ledger_.Find(ruling.trial());
  if (!found || found->trial().attempts() != ruling.attempt() || !AwaitsAnswer(found->attempt()) ||
      found->attempt().waited() != ruling.number()) {
    return;
  }
  Record& record = ledger_.Change(ruling.trial());
  v1::Report report = record.trial().last_report();
  report.set_done(report.done() || ruling.stop());
  record.attempt().fate() == Attempt::OPEN ? Decide(record, report) : Answer(record);
}

void Trials::Decide(Record& record, v1::Report& report) {
  if (MeetsStoppingRule(spec_, record.trial(), report)) {
    SetFate(record, Attempt::SUCCEEDED);
  } else if (scheduler_) {
    const v1::Scheduler& settings = spec_.scheduler();
    if (const auto time = LatestValue(record.trial(), report, settings.clock())) {
      const auto value = FindMetric(report, ObjectiveMetric(settings.objective()));
      scheduler_->OnReport(record.trial(), *time, LossOf(settings.objective(), value));
    }
  }
  FollowOrders();
  const Attempt::Fate fate = record.attempt().fate();
  if (fate == Attempt::SUCCEEDED || fate == Attempt::STOPPED) report.set_done(true);
  Answer(record);
}

void Trials::Answer(Record& record) {
  EnforceFates();
  Attempt& attempt = *record.mutable_attempt();
  if (!AwaitsAnswer(attempt) || exiting_ == record.trial().id()) return;
  attempt.set_answered(attempt.waited());
  context_.cluster.Direct(LeaseId{attempt.lease()},
                          launches_.DirectiveFor(record, NextCheck(record)));
}

// The scheduler's orders.

const v1::Trial* Trials::Find(int64_t id) const {
  const Record* record = ledger_.Find(id);
  if (!record || id == finishing_) return nullptr;
  // A checkpoint is there before the client has ruled on its report.
  const v1::Trial& trial = record->trial();
  const bool is_done = record->attempt().fate() == Attempt::SUCCEEDED ||
                       MeetsStoppingRule(spec_, trial, trial.checkpoint());
  return is_done ? nullptr : &trial;
}

void Trials::Unpause() {
  if (scheduler_) scheduler_->OnIdle();
  const size_t paused = paused_.size();
  FollowOrders();
  if (paused_.size() < paused) return;
  // Whatever a scheduler meant, nothing may wait for ever.
  for (const int64_t id : absl::btree_set<int64_t>(paused_)) Requeue(ledger_.Change(id));
}

void Trials::FollowOrders() {
  while (scheduler_) {
    std::vector<Order> orders = scheduler_->TakeOrders();
    for (Order& order : orders) {
      if (ledger_.Find(order.trial)) Carry(order, ledger_.Change(order.trial));
    }
    if (!orders.empty()) continue;
    for (const int64_t id : scheduler_->TakeChanged()) {
      if (ledger_.Find(id)) ledger_.Change(id).set_schedule_note(scheduler_->Note(id));
    }
    break;
  }
  EnforceFates();
}

void Trials::Carry(Order& order, Record& record) {
  const bool runs = record.has_attempt();
  const Attempt::Fate fate = record.attempt().fate();
  if (fate == Attempt::SUCCEEDED || fate == Attempt::STOPPED || record.trial().has_error()) return;
  if (order.kind != Order::Kind::kYield) record.mutable_trial()->set_reason(order.reason);
  switch (order.kind) {
    case Order::Kind::kComplete:
      return runs ? SetFate(record, Attempt::SUCCEEDED) : Finish(record, v1::Trial::SUCCEEDED);
    case Order::Kind::kStop:
      return runs ? SetFate(record, Attempt::STOPPED) : Drop(record, true);
    case Order::Kind::kPause:
      unprepared_.erase(order.trial);
      return runs ? SetFate(record, Attempt::PAUSED) : Pause(record);
    case Order::Kind::kResume:
      if (fate == Attempt::PAUSED) {
        record.mutable_attempt()->set_fate(untold_.erase(order.trial) > 0 ? Attempt::OPEN
                                                                          : Attempt::REQUEUED);
      } else if (paused_.contains(order.trial)) {
        Requeue(record);
      }
      return;
    case Order::Kind::kYield:
      record.set_yielded(true);
      return runs ? SetFate(record, Attempt::REQUEUED) : Requeue(record);
    case Order::Kind::kClone:
      return Clone(order, record);
  }
}

void Trials::Clone(Order& order, Record& record) {
  const Record* donor = ledger_.Find(order.donor);
  if (!donor || !donor->trial().has_checkpoint()) return;
  internal::Clone& clone = *record.mutable_clone();
  clone.set_donor(order.donor);
  clone.set_donor_payload(donor->trial().payload());
  *clone.mutable_parameters() = std::move(order.parameters);
  clone.mutable_to_resample()->Assign(order.to_resample.begin(), order.to_resample.end());
  CopyCheckpoint(spec_.checkpoints(), donor->trial().checkpoint(), record, ledger_.write());
  BorrowStanding(donor->trial(), record);
  record.has_attempt() ? SetFate(record, Attempt::REQUEUED) : Requeue(record);
}

void Trials::SetFate(Record& record, Attempt::Fate fate) {
  if (record.attempt().fate() == Attempt::OPEN) untold_.insert(record.trial().id());
  record.mutable_attempt()->set_fate(fate);
}

// A function that waits at a report hears of its fate in the answer. Any other trial gets a signal.
void Trials::EnforceFates() {
  for (const int64_t id : std::exchange(untold_, {})) {
    const Record* record = ledger_.Find(id);
    if (!record || AwaitsAnswer(record->attempt())) continue;
    const LeaseId lease{record->attempt().lease()};
    if (berths_.TrialOf(lease) == id) context_.cluster.Stop(lease, false);
  }
}

}  // namespace covey::head
