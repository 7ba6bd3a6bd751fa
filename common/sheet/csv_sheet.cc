#include "common/sheet/csv_sheet.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/csv.h"
#include "common/text.h"
#include "common/value.h"
#include "common/view/phrases.h"

namespace covey {

CsvSheet::CsvSheet(const v1::ExperimentStatus& status)
    : objectives_(ObjectiveMetrics(status)), front_(status) {}

void CsvSheet::Add(const v1::Trial& trial) {
  any_reason_ |= !ReasonText(trial).empty();
  sheet_.Add(trial);
}

void CsvSheet::Write(absl::FunctionRef<void(absl::string_view)> output) const {
  const auto write = [&](const Row& row) {
    output(absl::StrJoin(row, ",", AppendCsvField) + "\r\n");
  };
  const Row parameters = sheet_.ParameterNames();
  const Row metrics = sheet_.MetricNames(objectives_);
  Row last = {"attempts", "error"};
  if (any_reason_) last.emplace_back("reason");
  if (front_.exists()) last.emplace_back("pareto");
  Row row = {"id", "state"};
  Row fixed = row;
  Append(fixed, last);
  Headings headings(fixed);
  Append(row, headings.Claim(parameters, "parameter."));
  Append(row, headings.Claim(metrics, "metric."));
  Append(row, last);
  write(row);
  for (size_t i = 0; i < sheet_.size(); ++i) {
    const v1::Trial trial = sheet_.Get(i);
    row = {absl::StrCat(trial.id()), StateName(trial.state())};
    AppendParameters(row, trial, parameters, ValueText);
    AppendMetrics(row, trial, metrics, FormatNumber);
    Append(row, {absl::StrCat(trial.attempts()), DescribeError(trial.error())});
    if (any_reason_) row.push_back(ReasonText(trial));
    if (front_.exists()) row.emplace_back(front_.Has(trial) ? "true" : "false");
    write(row);
  }
}

}  // namespace covey
