#include "head/tune/tally.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "head/tune/objectives.h"

namespace covey::head {
namespace {

constexpr size_t kMostGroups = 50;
constexpr int kMostIds = 10;

// The same for two trials that failed in the same way.
std::string Signature(const v1::TrialError& error) {
  static const LazyRE2 kNumber = {R"(-?(0x[0-9a-f]+|\d[\d.]*(e[-+]?\d+)?))"};
  if (error.kind() == v1::TrialError::OUT_OF_MEMORY) return "out of memory";
  if (error.kind() == v1::TrialError::RAISED) {
    std::string message = error.message();
    RE2::GlobalReplace(&message, *kNumber, "0");
    return message;
  }
  const std::string& output = error.last_output();
  const size_t end = output.find_last_not_of('\n');
  std::string last_line =
      end == std::string::npos ? "" : output.substr(output.rfind('\n', end) + 1);
  RE2::GlobalReplace(&last_line, *kNumber, "0");
  // A trial that exited 0 did not fail because of what it printed last.
  const bool output_matters = error.kind() == v1::TrialError::CRASHED;
  return absl::StrCat(error.message(), "\n", output_matters ? last_line : "");
}

}  // namespace

bool IsFinished(const v1::Trial& trial) { return trial.state() >= v1::Trial::SUCCEEDED; }

bool IsRanked(const internal::TrialRecord& record) {
  return record.trial().state() == v1::Trial::SUCCEEDED ||
         (record.trial().state() == v1::Trial::STOPPED && record.ranked());
}

v1::Trial Summary(const v1::Trial& trial) {
  v1::Trial summary = trial;
  summary.clear_payload();
  summary.clear_last_report();
  if (summary.has_error()) summary.mutable_error()->clear_exception();
  if (summary.has_checkpoint()) {
    v1::Report& checkpoint = *summary.mutable_checkpoint();
    checkpoint.clear_json();
    checkpoint.clear_details();
    checkpoint.clear_constants();
  }
  return summary;
}

Tally::Tally(const v1::Experiment& experiment) : objectives_(ObjectivesOf(experiment)) {}

void Tally::Add(const internal::TrialRecord& record) {
  const v1::Trial& trial = record.trial();
  has_checkpoint_ |= trial.has_checkpoint();
  if (trial.state() == v1::Trial::FAILED) return AddFailure(record);
  has_result_ |= trial.state() == v1::Trial::SUCCEEDED || trial.step() > 0;
  if (trial.state() == v1::Trial::STOPPED) {
    counts_.set_stopped(counts_.stopped() + 1);
  } else {
    counts_.set_succeeded(succeeded() + 1);
  }
  if (!IsRanked(record) || objectives_.empty()) return;
  std::vector<double> losses = LossesOf(objectives_, trial);
  if (std::isnan(losses.front())) return;
  if (!best_ || std::pair(losses.front(), trial.id()) < std::pair(best_loss_, best_->id())) {
    best_ = Summary(trial);
    best_loss_ = losses.front();
  }
  if (objectives_.size() > 1) AddToFront({trial.id(), std::move(losses)});
}

void Tally::AddToFront(Contender added) {
  const auto beats = [](const Contender& one, const Contender& other) {
    return one.losses != other.losses &&
           std::ranges::equal(one.losses, other.losses, std::less_equal());
  };
  if (std::ranges::any_of(front_, [&](const Contender& other) { return beats(other, added); })) {
    return;
  }
  std::erase_if(front_, [&](const Contender& other) { return beats(added, other); });
  const auto place = std::ranges::lower_bound(front_, added.id, {}, &Contender::id);
  front_.insert(place, std::move(added));
}

void Tally::AddFailure(const internal::TrialRecord& record) {
  counts_.set_failed(failed() + 1);
  std::string signature = Signature(record.trial().error());
  if (groups_.size() >= kMostGroups && !groups_.contains(signature)) signature = "the rest";
  Group& group = groups_[signature];
  v1::FailureGroup& failures = group.failures;
  if (failures.count() == 0 || record.finish_order() < group.first_order) {
    group.first_order = record.finish_order();
    *failures.mutable_first() = Summary(record.trial());
  }
  failures.set_count(failures.count() + 1);
  failures.add_ids(record.trial().id());
  std::sort(failures.mutable_ids()->begin(), failures.mutable_ids()->end());
  failures.mutable_ids()->Truncate(std::min(failures.ids_size(), kMostIds));
}

const v1::Trial* Tally::AtGoal() const {
  if (!best_) return nullptr;
  const v1::Objective& objective = objectives_.front();
  return objective.has_goal() && best_loss_ <= LossOf(objective, objective.goal()) ? &*best_
                                                                                   : nullptr;
}

void Tally::Describe(v1::ExperimentStatus& status) const {
  if (!objectives_.empty()) {
    *status.mutable_objective() = objectives_.front();
    status.mutable_more_objectives()->Add(objectives_.begin() + 1, objectives_.end());
  }
  for (const Contender& contender : front_) status.add_front(contender.id);
  status.mutable_counts()->MergeFrom(counts_);
  if (best_) *status.mutable_best() = *best_;
  std::vector<const Group*> groups;
  groups.reserve(groups_.size());
  for (const auto& [signature, group] : groups_) groups.push_back(&group);
  std::ranges::sort(groups, {}, &Group::first_order);
  for (const Group* group : groups) *status.add_failures() = group->failures;
}

}  // namespace covey::head
