#include "common/report.h"

#include <algorithm>
#include <cmath>

namespace covey {
namespace {

bool Reaches(const v1::Report& report, const internal::Directive::Threshold& threshold) {
  const std::optional<double> value = FindMetric(report, threshold.name());
  return value && *value >= threshold.value();
}

}  // namespace

void ForEachOwnField(
    const v1::Report& report,
    absl::FunctionRef<void(absl::string_view name, double value, v1::Metric::Kind kind)> use) {
  use("timestamp", std::floor(report.date()), v1::Metric::INTEGER);
  use("done", report.done() ? 1 : 0, v1::Metric::BOOLEAN);
  use(kStepMetric, static_cast<double>(report.step()), v1::Metric::INTEGER);
  use("time_this_iter_s", report.step_seconds(), v1::Metric::REAL);
  use(kSecondsMetric, report.seconds(), v1::Metric::REAL);
  use("time_since_restore", report.attempt_seconds(), v1::Metric::REAL);
  use("iterations_since_restore", static_cast<double>(report.number()), v1::Metric::INTEGER);
}

std::optional<double> FindMetric(const v1::Report& report, absl::string_view name) {
  std::optional<double> found;
  for (const v1::Metric& metric : report.metrics()) {
    if (metric.name() == name) found = metric.value();
  }
  if (found) return found;
  ForEachOwnField(report, [&](absl::string_view field, double value, v1::Metric::Kind /*kind*/) {
    if (field == name) found = value;
  });
  return found;
}

bool MustWait(const internal::Directive& directive, const v1::Report& report) {
  return directive.every_report_waits() ||
         std::any_of(directive.thresholds().begin(), directive.thresholds().end(),
                     [&](const auto& threshold) { return Reaches(report, threshold); }) ||
         std::any_of(directive.required().begin(), directive.required().end(),
                     [&](const std::string& name) { return !FindMetric(report, name); });
}

bool WantsCheckpoint(const internal::Directive& directive, const v1::Report& report) {
  return std::any_of(directive.thresholds().begin(), directive.thresholds().end(),
                     [&](const auto& threshold) {
                       return threshold.wants_checkpoint() && Reaches(report, threshold);
                     });
}

}  // namespace covey
