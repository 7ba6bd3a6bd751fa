// Reads reports, in the same way in a trial's process and at the head.

#pragma once

#include <optional>

#include <absl/functional/function_ref.h>
#include <absl/strings/string_view.h>

#include "covey/internal/lease.pb.h"
#include "covey/v1/report.pb.h"

namespace covey {

inline constexpr absl::string_view kStepMetric = "training_iteration";
inline constexpr absl::string_view kSecondsMetric = "time_total_s";

// Calls `use` for each of the report's own fields that has a metric's name: see covey.v1.Report.
void ForEachOwnField(
    const v1::Report& report,
    absl::FunctionRef<void(absl::string_view name, double value, v1::Metric::Kind kind)> use);

// The value of a metric or of one of those fields. NaN if that is not a number.
std::optional<double> FindMetric(const v1::Report& report, absl::string_view name);

// Whether a trial with this directive waits at this report, and whether it should save a checkpoint
// with it.
bool MustWait(const internal::Directive& directive, const v1::Report& report);
bool WantsCheckpoint(const internal::Directive& directive, const v1::Report& report);

}  // namespace covey
