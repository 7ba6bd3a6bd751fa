#include "head/tune/verdict.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/clock.h"
#include "common/exit.h"
#include "common/text.h"
#include "common/value.h"

namespace covey::head {
namespace {

std::string DescribeMissingMetric(const v1::Experiment& experiment, const v1::Trial& trial,
                                  const std::string& last_output) {
  const std::string& metric = ObjectiveMetric(experiment.objective());
  std::vector<std::string> seen;
  for (const auto& [name, value] : trial.metrics()) seen.push_back(name);
  std::ranges::sort(seen);
  const std::string start = absl::StrCat("ended without reporting \"", metric, "\"");
  // Such as "accuracy: 0.9" or "accuracy=tensor(0.9)". The value is left out, so that equal
  // mistakes are one group.
  if (RE2::PartialMatch(last_output, RE2(absl::StrCat(R"((^|[^\w/.-]))", RE2::QuoteMeta(metric),
                                                      R"(['"]?\s*[=:])")))) {
    return absl::StrCat(start, ": it printed that name, but not as ", metric, "=NUMBER",
                        seen.empty() ? "" : "; it reported " + JoinWords(seen, 20));
  }
  if (!seen.empty()) {
    return absl::StrCat(start, ": it reported ", JoinWords(seen, 20), DidYouMean(metric, seen));
  }
  return absl::StrCat(start, " or any other metric: it should print a line such as ", metric,
                      "=0.5");
}

v1::TrialError MakeError(v1::TrialError::Kind kind, std::string message,
                         const internal::Exit& exit) {
  if (!exit.missing_paths().empty()) {
    const std::vector<std::string> paths(exit.missing_paths().begin(), exit.missing_paths().end());
    absl::StrAppend(&message, " (its snapshot left out ", JoinWords(paths),
                    ", which this host cannot reach; name under `include` what it needs)");
  }
  v1::TrialError error;
  error.set_kind(kind);
  error.set_message(std::move(message));
  error.set_last_output(exit.last_output());
  return error;
}

}  // namespace

void ApplyReport(const v1::MetricRules& rules, const internal::MetricReport& report,
                 v1::Trial& trial) {
  for (const internal::Metric& metric : report.metrics()) {
    double& kept = trial.mutable_metrics()->insert({metric.name(), metric.value()}).first->second;
    const auto rule = rules.picks().find(metric.name());
    switch (rule == rules.picks().end() ? v1::MetricRules::LAST : rule->second) {
      case v1::MetricRules::MIN:
        kept = std::fmin(kept, metric.value());
        break;
      case v1::MetricRules::MAX:
        kept = std::fmax(kept, metric.value());
        break;
      default:
        kept = metric.value();
    }
  }
}

void KeepDeclaredMetrics(const v1::Experiment& experiment, v1::Trial& trial) {
  const auto& names = experiment.metrics().names();
  if (names.empty()) return;
  auto& metrics = *trial.mutable_metrics();
  for (auto metric = metrics.begin(); metric != metrics.end();) {
    const bool declared = metric->first == ObjectiveMetric(experiment.objective()) ||
                          std::find(names.begin(), names.end(), metric->first) != names.end();
    metric = declared ? std::next(metric) : metrics.erase(metric);
  }
}

std::optional<v1::TrialError> Judge(const v1::Experiment& experiment, const v1::Trial& trial,
                                    const internal::Exit& exit) {
  using Error = v1::TrialError;
  if (exit.cause() == internal::Exit::NOT_STARTED) {
    return MakeError(Error::NOT_STARTED, "could not start: " + exit.error(), exit);
  }
  if (exit.cause() == internal::Exit::TIMED_OUT) {
    const std::string limit = FormatDuration(FromProto(experiment.timeout()));
    return MakeError(Error::TIMED_OUT, "timed out after " + limit, exit);
  }
  if (exit.status() != 0 || exit.signal() != 0) {
    return MakeError(Error::CRASHED, DescribeExit(exit), exit);
  }
  const std::string& metric = ObjectiveMetric(experiment.objective());
  if (metric.empty()) return std::nullopt;
  const auto reported = trial.metrics().find(metric);
  if (reported == trial.metrics().end()) {
    return MakeError(Error::NO_METRIC, DescribeMissingMetric(experiment, trial, exit.last_output()),
                     exit);
  }
  if (std::isfinite(reported->second)) return std::nullopt;
  const std::string value = FormatNumber(reported->second);
  return MakeError(Error::NO_METRIC,
                   absl::StrCat("reported ", metric, "=", value, ", which cannot be ranked"), exit);
}

}  // namespace covey::head
