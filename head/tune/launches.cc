#include "head/tune/launches.h"

#include <algorithm>
#include <functional>

#include "common/report.h"
#include "common/value.h"
#include "head/tune/objectives.h"

namespace covey::head {
namespace {

// A trial that reports often is ended by a report of its own, which is tidier than a signal.
constexpr double kSecondsToReport = 1;

constexpr Duration kTimeToCleanUp = std::chrono::seconds(30);
constexpr double kSecondsInACentury = 100 * 365 * 24 * 3600.0;

void AddThreshold(const std::string& name, double value, bool wants_checkpoint,
                  internal::Directive& directive) {
  internal::Directive::Threshold& threshold = *directive.add_thresholds();
  threshold.set_name(name);
  threshold.set_value(value);
  threshold.set_wants_checkpoint(wants_checkpoint);
}

}  // namespace

Launches::Launches(const internal::ExperimentRecord& record, const std::string& folder)
    : record_(record),
      spec_(record.experiment()),
      command_(spec_),
      reuse_key_(
          (std::hash<std::string>()(folder) ^ (record.program().call().code().serial() << 1)) | 1) {
  launch_.set_keep_files(!spec_.discard_files());
  launch_.set_grace_ms(ToMillis(FromProto(spec_.grace())));
  launch_.set_log_limit_bytes(spec_.log_limit());

  std::vector<std::string> judged = JudgedMetrics(spec_);
  if (spec_.has_scheduler()) judged.push_back(spec_.scheduler().clock());
  if (spec_.has_function()) {
    for (const auto& [name, value] : spec_.stop_at()) AddThreshold(name, value, false, directive_);
    AddThreshold("done", 1, false, directive_);
    directive_.set_every_report_waits(spec_.client().rules());
    if (spec_.function().strict()) directive_.mutable_required()->Add(judged.begin(), judged.end());
    return;
  }
  launch_.set_snapshot_id(record.snapshot_id());
  launch_.set_checkpoint_at_exit(spec_.checkpoints().at_exit());
  launch_.set_metrics_file(spec_.metrics().file());
  launch_.set_only_json(spec_.metrics().only_json());
  *launch_.mutable_metric_patterns() = spec_.metrics().patterns();
  *launch_.mutable_wanted_metrics() = spec_.metrics().names();
  launch_.mutable_wanted_metrics()->Add(judged.begin(), judged.end());
  for (const auto& [name, value] : spec_.stop_at()) launch_.add_wanted_metrics(name);
}

std::optional<Duration> Launches::StopTime(const internal::AttemptRecord& attempt) const {
  const auto limit = spec_.stop_at().find(std::string(kSecondsMetric));
  if (limit == spec_.stop_at().end()) return std::nullopt;
  const double left = std::clamp(limit->second - attempt.first_seconds(), 0.0, kSecondsInACentury);
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(left + kSecondsToReport));
}

bool Launches::HasStopTime(const internal::AttemptRecord& attempt) const {
  const std::optional<Duration> stop = StopTime(attempt);
  const Duration timeout = FromProto(spec_.timeout());
  return stop && (timeout == Duration::zero() || *stop <= timeout);
}

internal::Launch Launches::LaunchFor(const internal::TrialRecord& record, const Needs& needs,
                                     const std::optional<TrialScheduler::Check>& check) const {
  const v1::Trial& trial = record.trial();
  const internal::AttemptRecord& attempt = record.attempt();
  internal::Launch launch = launch_;
  const Duration timeout = FromProto(spec_.timeout());
  launch.set_timeout_ms(
      ToMillis(HasStopTime(attempt) ? StopTime(attempt).value_or(timeout) : timeout));
  launch.set_from_checkpoint(!attempt.checkpoint().empty());
  if (spec_.has_function()) {
    launch.set_hosting(HostingFor(record, needs, DirectiveFor(record, check)));
  } else {
    *launch.mutable_program() = command_.Render(trial.parameters(), trial.id(), trial.attempts());
  }
  return launch;
}

std::string Launches::HostingFor(const internal::TrialRecord& record, const Needs& needs,
                                 internal::Directive directive) const {
  internal::Hosting hosting;
  internal::Hosting::Trial& hosted = *hosting.mutable_trial();
  *hosting.mutable_origin() = record_.program().origin();
  *hosted.mutable_program()->mutable_environment() = record_.program().environment();
  *hosted.mutable_program()->mutable_call() = record_.program().call();
  if (spec_.function().reuses_processes()) hosted.set_reuse_key(reuse_key_);

  const v1::Trial& trial = record.trial();
  internal::TrialBrief& brief = *hosted.mutable_brief();
  brief.set_experiment(spec_.name());
  brief.set_id(trial.id());
  brief.set_key(trial.key());
  brief.set_name(trial.name());
  brief.set_folder(trial.folder());
  brief.set_attempt(trial.attempts());
  *brief.mutable_parameters() = trial.parameters();
  brief.set_payload(trial.payload());
  brief.set_step(record.attempt().first_step());
  brief.set_seconds(record.attempt().first_seconds());
  *brief.mutable_directive() = std::move(directive);
  for (const Resources& bundle : needs.bundles) *brief.add_bundles() = bundle.ToProto();
  return hosting.SerializeAsString();
}

internal::Launch Launches::FarewellLaunch() const {
  internal::Hosting hosting;
  *hosting.mutable_origin() = record_.program().origin();
  hosting.mutable_trial()->set_reuse_key(reuse_key_);
  internal::Launch launch;
  launch.set_grace_ms(ToMillis(kTimeToCleanUp));
  launch.set_hosting(hosting.SerializeAsString());
  return launch;
}

internal::Directive Launches::DirectiveFor(
    const internal::TrialRecord& record, const std::optional<TrialScheduler::Check>& check) const {
  internal::Directive directive = directive_;
  directive.set_answers(record.attempt().answered());
  directive.set_stop(record.attempt().fate() != internal::AttemptRecord::OPEN);
  if (check) {
    AddThreshold(spec_.scheduler().clock(), check->time, check->wants_checkpoint, directive);
  }
  return directive;
}

}  // namespace covey::head
