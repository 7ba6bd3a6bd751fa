#include "head/tune/tally.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/value.h"

namespace covey::head {
namespace {

constexpr size_t kMostGroups = 50;
constexpr int kMostIds = 10;

// The same for two trials that failed in the same way.
std::string Signature(const v1::TrialError& error) {
  static const LazyRE2 kNumber = {R"(-?(0x[0-9a-f]+|\d[\d.]*(e[-+]?\d+)?))"};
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

void Tally::Add(const internal::TrialRecord& record) {
  const v1::Trial& trial = record.trial();
  if (trial.state() == v1::Trial::FAILED) return AddFailure(record);
  if (trial.state() == v1::Trial::STOPPED) return counts_.set_stopped(counts_.stopped() + 1);
  counts_.set_succeeded(succeeded() + 1);
  if (!trial.metrics().contains(ObjectiveMetric(objective_))) return;
  if (!best_ || std::pair(Score(trial), -trial.id()) > std::pair(Score(*best_), -best_->id())) {
    best_ = trial;
  }
}

void Tally::AddFailure(const internal::TrialRecord& record) {
  counts_.set_failed(failed() + 1);
  std::string signature = Signature(record.trial().error());
  if (groups_.size() >= kMostGroups && !groups_.contains(signature)) signature = "the rest";
  Group& group = groups_[signature];
  v1::FailureGroup& failures = group.failures;
  if (failures.count() == 0 || record.finish_order() < group.first_order) {
    group.first_order = record.finish_order();
    *failures.mutable_first() = record.trial();
  }
  failures.set_count(failures.count() + 1);
  failures.add_ids(record.trial().id());
  std::sort(failures.mutable_ids()->begin(), failures.mutable_ids()->end());
  failures.mutable_ids()->Truncate(std::min(failures.ids_size(), kMostIds));
}

double Tally::Score(const v1::Trial& trial) const {
  return Score(trial.metrics().at(ObjectiveMetric(objective_)));
}

const v1::Trial* Tally::AtGoal() const {
  const bool reached = best_ && objective_.has_goal() && Score(*best_) >= Score(objective_.goal());
  return reached ? &*best_ : nullptr;
}

void Tally::Describe(v1::ExperimentStatus& status) const {
  if (!ObjectiveMetric(objective_).empty()) *status.mutable_objective() = objective_;
  status.mutable_counts()->MergeFrom(counts_);
  if (best_) *status.mutable_best() = *best_;
  std::vector<const Group*> groups;
  groups.reserve(groups_.size());
  for (const auto& [signature, group] : groups_) groups.push_back(&group);
  std::ranges::sort(groups, {}, &Group::first_order);
  for (const Group* group : groups) *status.add_failures() = group->failures;
}

}  // namespace covey::head
