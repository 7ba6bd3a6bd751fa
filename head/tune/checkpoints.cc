#include "head/tune/checkpoints.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/report.h"
#include "common/value.h"
#include "head/tune/folder_layout.h"
#include "head/tune/objectives.h"

namespace covey::head {
namespace {

// All that a later attempt needs to stand where this one does.
v1::Report StandingOf(const internal::TrialRecord& record) {
  const v1::Trial& trial = record.trial();
  if (trial.has_last_report()) return trial.last_report();
  v1::Report report;
  report.set_step(trial.step());
  report.set_seconds(record.attempt().seconds());
  report.set_attempt(trial.attempts());
  for (const auto& [name, value] : trial.metrics()) {
    v1::Metric& metric = *report.add_metrics();
    metric.set_name(name);
    metric.set_value(value);
  }
  return report;
}

void Prune(const v1::CheckpointRules& rules, internal::TrialRecord& record,
           internal::ExperimentWrite& write) {
  const v1::Report& latest = record.trial().checkpoint();
  const std::string& metric = ObjectiveMetric(rules.rank_by());
  if (record.kept().empty()) record.set_first_ruled(record.checkpoints() - 1);
  internal::KeptCheckpoint& added = *record.add_kept();
  added.set_path(latest.checkpoint());
  const double loss = metric.empty() ? 0 : LossOf(rules.rank_by(), FindMetric(latest, metric));
  added.set_loss(std::isnan(loss) ? HUGE_VAL : loss);

  // Best first, and of equals the newest.
  std::vector<int> order(record.kept_size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(record.kept(i).loss(), -i); });
  order.erase(order.begin(), order.begin() + std::min(rules.keep(), record.kept_size()));
  std::erase(order, record.kept_size() - 1);

  std::ranges::sort(order, std::greater());
  for (const int index : order) {
    write.add_removals(record.kept(index).path());
    record.mutable_kept()->DeleteSubrange(index, 1);
  }
}

void Place(const v1::CheckpointRules& rules, v1::Report standing, std::string from, bool copy,
           internal::TrialRecord& record, internal::ExperimentWrite& write) {
  standing.set_checkpoint(CheckpointPath(record.trial(), record.checkpoints()));
  record.set_checkpoints(record.checkpoints() + 1);
  internal::ExperimentWrite::Placement& placement = *write.add_placements();
  placement.set_from(std::move(from));
  placement.set_to(standing.checkpoint());
  placement.set_copy(copy);
  *record.mutable_trial()->mutable_checkpoint() = std::move(standing);
  rules.has_keep() ? Prune(rules, record, write) : record.clear_kept();
}

}  // namespace

void CommitCheckpoint(const v1::CheckpointRules& rules, internal::TrialRecord& record,
                      v1::Report& report, internal::ExperimentWrite& write) {
  Place(rules, StandingOf(record), IncomingPath(LeaseId{record.attempt().lease()}, report.upload()),
        false, record, write);
  v1::Trial& trial = *record.mutable_trial();
  report.set_checkpoint(trial.checkpoint().checkpoint());
  if (trial.has_last_report()) trial.mutable_last_report()->set_checkpoint(report.checkpoint());
}

void RemoveDroppedCheckpoints(const internal::TrialRecord& record,
                              internal::ExperimentWrite& write) {
  if (record.kept().empty()) return;
  const auto& kept = record.kept();
  for (int index = record.first_ruled(); index < record.checkpoints(); ++index) {
    std::string path = CheckpointPath(record.trial(), index);
    const auto is_it = [&](const internal::KeptCheckpoint& some) { return some.path() == path; };
    if (std::none_of(kept.begin(), kept.end(), is_it)) write.add_removals(std::move(path));
  }
}

void CopyCheckpoint(const v1::CheckpointRules& rules, const v1::Report& original,
                    internal::TrialRecord& record, internal::ExperimentWrite& write) {
  Place(rules, original, original.checkpoint(), true, record, write);
}

}  // namespace covey::head
