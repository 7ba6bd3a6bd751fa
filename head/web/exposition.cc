#include "head/web/exposition.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/text.h"

namespace covey::head {

void Exposition::Begin(absl::string_view name, absl::string_view type, absl::string_view help) {
  EndMetric();
  name_ = std::string(name);
  absl::StrAppend(&text_, "# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
}

void Exposition::Add(double value, Labels labels) {
  const std::string key = absl::StrJoin(labels, ",", [](std::string* out, const auto& label) {
    absl::StrAppend(
        out, label.first, "=\"",
        absl::StrReplaceAll(ToUtf8(label.second), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
        "\"");
  });
  if (series_.size() < kMostSeries || series_.contains(key)) {
    series_[key] += value;
  } else {
    ++left_out_;
  }
}

void Exposition::EndMetric() {
  for (const auto& [labels, value] : std::exchange(series_, {})) {
    absl::StrAppend(&text_, name_, labels.empty() ? "" : "{" + labels + "}", " ",
                    FormatNumber(value), "\n");
  }
}

std::string Exposition::Finish() {
  Gauge("covey_series_left_out", "Series that this answer lacks, since a metric has too many.");
  Add(static_cast<double>(left_out_));
  EndMetric();
  return std::move(text_);
}

}  // namespace covey::head
