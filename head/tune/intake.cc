#include "head/tune/intake.h"

#include <algorithm>
#include <cmath>

#include "common/report.h"
#include "common/value.h"

namespace covey::head {
namespace {

template <typename Keep>
void KeepMetrics(v1::Trial& trial, Keep keep) {
  auto& metrics = *trial.mutable_metrics();
  for (auto metric = metrics.begin(); metric != metrics.end();) {
    metric = keep(metric->first) ? std::next(metric) : metrics.erase(metric);
  }
}

void ApplyMetric(const v1::MetricRules& rules, const std::string& name, double value,
                 v1::Trial& trial) {
  double& kept = trial.mutable_metrics()->insert({name, value}).first->second;
  const auto rule = rules.picks().find(name);
  switch (rule == rules.picks().end() ? v1::MetricRules::LAST : rule->second) {
    case v1::MetricRules::MIN:
      kept = std::fmin(kept, value);
      break;
    case v1::MetricRules::MAX:
      kept = std::fmax(kept, value);
      break;
    default:
      kept = value;
  }
}

// A function's report is the whole of its state, so a name that is new each time costs nothing.
void ApplyFunctionReport(const v1::MetricRules& rules, const std::vector<std::string>& judged,
                         const v1::Report& report, v1::Trial& trial) {
  const auto is_judged = [&](const std::string& name) {
    return std::ranges::count(judged, name) > 0;
  };
  KeepMetrics(trial, [&](const std::string& name) {
    return is_judged(name) || rules.picks().contains(name);
  });
  for (const v1::Metric& metric : report.metrics()) {
    if (metric.kind() != v1::Metric::OTHER && !is_judged(metric.name())) {
      ApplyMetric(rules, metric.name(), metric.value(), trial);
    }
  }
  v1::Report& last = *trial.mutable_last_report();
  std::string constants = std::move(*last.mutable_constants());
  last = report;
  if (last.constants().empty()) last.set_constants(std::move(constants));
  last.clear_upload();
  last.clear_waits();
}

// Gives `trial` the results that were saved with a checkpoint, and no others.
void StandAt(const v1::Report& saved, v1::Trial& trial) {
  trial.clear_metrics();
  trial.clear_last_report();
  for (const v1::Metric& metric : saved.metrics()) {
    if (metric.kind() == v1::Metric::OTHER) continue;
    (*trial.mutable_metrics())[metric.name()] = metric.value();
  }
  if (!saved.json().empty()) *trial.mutable_last_report() = saved;
  trial.set_step(saved.step());
}

void CopyPoint(const v1::Trial& from, v1::Trial& to) {
  *to.mutable_parameters() = from.parameters();
  to.set_payload(from.payload());
}

void CopyResults(const v1::Trial& from, v1::Trial& to) {
  *to.mutable_metrics() = from.metrics();
  to.set_step(from.step());
  to.clear_last_report();
  if (from.has_last_report()) *to.mutable_last_report() = from.last_report();
}

}  // namespace

void KeepStanding(internal::TrialRecord& record) {
  if (record.has_standing()) return;
  CopyPoint(record.trial(), *record.mutable_standing());
  CopyResults(record.trial(), *record.mutable_standing());
}

void BorrowStanding(const v1::Trial& donor, internal::TrialRecord& record) {
  CopyPoint(donor, *record.mutable_standing());
  StandAt(record.trial().checkpoint(), *record.mutable_standing());
}

void FallBackOnStanding(v1::Trial::State state, internal::TrialRecord& record) {
  v1::Trial& trial = *record.mutable_trial();
  // One that fails in its own steps, or as a clone, does so with its own parameters.
  const bool fails_as_itself = state == v1::Trial::FAILED &&
                               (trial.step() > 0 || PointJson(trial.parameters()) !=
                                                        PointJson(record.standing().parameters()));
  if (!record.has_standing() || fails_as_itself) return;
  CopyPoint(record.standing(), trial);
  if (state != v1::Trial::SUCCEEDED || record.has_clone() || !record.has_attempt()) {
    CopyResults(record.standing(), trial);
  }
  record.clear_standing();
}

void Rewind(internal::TrialRecord& record) {
  const v1::Report& saved = record.trial().checkpoint();
  StandAt(saved, *record.mutable_trial());
  internal::AttemptRecord& attempt = *record.mutable_attempt();
  attempt.set_checkpoint(saved.checkpoint());
  attempt.set_first_step(saved.step());
  attempt.set_first_seconds(saved.seconds());
  attempt.set_seconds(saved.seconds());
}

void TakeLog(const std::string& log, internal::TrialRecord& record,
             internal::ExperimentWrite& write) {
  if (log.empty()) return;
  internal::AttemptRecord& attempt = *record.mutable_attempt();
  internal::ExperimentWrite::Log& piece = *write.add_logs();
  piece.set_trial(record.trial().id());
  piece.set_attempt(record.trial().attempts());
  piece.set_offset(attempt.log_bytes());
  piece.set_data(log);
  attempt.set_log_bytes(attempt.log_bytes() + log.size());
}

bool Stamp(const v1::Experiment& experiment, internal::TrialRecord& record, v1::Report& report) {
  internal::AttemptRecord& attempt = *record.mutable_attempt();
  report.set_attempt(record.trial().attempts());
  report.clear_checkpoint();
  if (experiment.has_function()) {
    if (report.only_checkpoint()) return false;
    attempt.set_steps(report.number());
    attempt.set_seconds(report.seconds());
    return true;
  }
  const std::string& objective = ObjectiveMetric(
      experiment.has_scheduler() ? experiment.scheduler().objective() : experiment.objective());
  const bool is_step =
      !report.only_checkpoint() && (objective.empty() || FindMetric(report, objective));
  attempt.set_steps(attempt.steps() + (is_step ? 1 : 0));
  report.set_number(attempt.steps());
  report.set_step(attempt.first_step() + attempt.steps());
  report.set_seconds(attempt.first_seconds() + report.attempt_seconds());
  report.set_step_seconds(report.seconds() - attempt.seconds());
  if (is_step) attempt.set_seconds(report.seconds());
  return is_step;
}

void ApplyReport(const v1::Experiment& experiment, const std::vector<std::string>& judged,
                 const v1::Report& report, v1::Trial& trial) {
  if (report.only_checkpoint()) return;
  trial.set_step(report.step());
  const v1::MetricRules& rules = experiment.metrics();
  if (experiment.has_function()) {
    ApplyFunctionReport(rules, judged, report, trial);
  } else {
    for (const v1::Metric& metric : report.metrics()) {
      ApplyMetric(rules, metric.name(), metric.value(), trial);
    }
  }
  // These count even if they are no number, or are one of the report's own fields.
  for (const std::string& name : judged) {
    if (const std::optional<double> value = FindMetric(report, name)) {
      ApplyMetric(rules, name, *value, trial);
    }
  }
}

void KeepDeclaredMetrics(const v1::Experiment& experiment, const std::vector<std::string>& judged,
                         v1::Trial& trial) {
  const auto& names = experiment.metrics().names();
  if (names.empty()) return;
  KeepMetrics(trial, [&](const std::string& name) {
    return std::ranges::count(judged, name) > 0 ||
           std::find(names.begin(), names.end(), name) != names.end();
  });
}

}  // namespace covey::head
