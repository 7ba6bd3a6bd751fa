#include "cli/view/results.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "cli/view/json.h"
#include "common/check.h"
#include "common/text.h"
#include "common/value.h"
#include "common/view/layout.h"
#include "common/view/phrases.h"

namespace covey::cli {
namespace {

// The message, then the last lines of output. Empty if the trial has not failed.
std::string ErrorText(const v1::Trial& trial) {
  const absl::string_view output = absl::StripTrailingAsciiWhitespace(trial.error().last_output());
  return absl::StrCat(trial.error().message(), output.empty() ? "" : "\n", output);
}

std::string TrialJson(const v1::Trial& trial) {
  return absl::StrCat(R"({"id": )", trial.id(), R"(, "state": ")", StateName(trial.state()),
                      R"(", "parameters": )", PointJson(trial.parameters()), R"(, "metrics": )",
                      NumbersJson(trial.metrics(), SortedNames(trial.metrics())),
                      R"(, "attempts": )", trial.attempts(), R"(, "error": )",
                      TextJson(ErrorText(trial)), "}");
}

class JsonWriter final : public ResultsWriter {
 public:
  JsonWriter(const v1::ExperimentStatus& status, Output output) : output_(std::move(output)) {
    output_(absl::StrCat(R"({"name": )", JsonQuote(status.name()), R"(, "id": )",
                         JsonQuote(status.id()), R"(, "state": ")", StateName(status.state()),
                         R"(", "reason": )", TextJson(status.state_reason()),
                         ",\n \"folder\": ", JsonQuote(status.folder()),
                         ",\n \"best\": ", status.has_best() ? TrialJson(status.best()) : "null",
                         ",\n \"trials\": ["));
  }

  void Add(const v1::Trial& trial) override {
    output_(absl::StrCat(std::exchange(separator_, ",\n  "), TrialJson(trial)));
  }

  size_t Finish() override {
    output_("]}\n");
    return 0;
  }

 private:
  Output output_;
  absl::string_view separator_ = "\n  ";
};

// Holds trials until the last has come, since any of them may add a column. They are held
// serialized, which takes a tenth of the memory.
class Sheet {
 public:
  explicit Sheet(std::string objective) : objective_(std::move(objective)) {}

  void Add(const v1::Trial& trial) {
    if (trials_.empty()) {
      for (const v1::Assignment& value : trial.parameters().values()) {
        parameters_.emplace(value.name(), parameters_.size());
      }
    }
    for (const auto& [name, value] : trial.metrics()) metrics_.insert(name);
    trials_.push_back(trial.SerializeAsString());
  }

  size_t size() const { return trials_.size(); }

  v1::Trial Get(size_t index) const {
    v1::Trial trial;
    COVEY_CHECK(trial.ParseFromString(trials_[index]));
    return trial;
  }

  // Every trial has the same parameters.
  Row ParameterNames() const {
    Row names(parameters_.size());
    for (const auto& [name, place] : parameters_) names[place] = name;
    return names;
  }

  Row ParameterCells(const v1::Trial& trial, std::string (*format)(const v1::Value&)) const {
    Row cells(parameters_.size());
    for (const v1::Assignment& value : trial.parameters().values()) {
      const auto place = parameters_.find(value.name());
      if (place != parameters_.end()) cells[place->second] = format(value.value());
    }
    return cells;
  }

  // The objective, if any trial reported it, and then the others by name.
  Row MetricNames() const {
    Row names(metrics_.begin(), metrics_.end());
    std::ranges::stable_partition(names, [&](const auto& name) { return name == objective_; });
    return names;
  }

 private:
  std::string objective_;
  std::map<std::string, size_t> parameters_;
  std::set<std::string> metrics_;
  std::vector<std::string> trials_;
};

void Append(Row& row, const Row& more) { row.insert(row.end(), more.begin(), more.end()); }

void AppendMetrics(Row& row, const v1::Trial& trial, const Row& names,
                   std::string (*format)(double)) {
  for (const std::string& name : names) {
    const auto metric = trial.metrics().find(name);
    row.push_back(metric == trial.metrics().end() ? "" : format(metric->second));
  }
}

// Gives each column a heading of its own, by putting a prefix before a name that is taken.
class Headings {
 public:
  explicit Headings(const Row& fixed) : taken_(fixed.begin(), fixed.end()) {}

  Row Claim(Row names, absl::string_view prefix) {
    for (std::string& name : names) {
      while (!taken_.insert(name).second) name = absl::StrCat(prefix, name);
    }
    return names;
  }

 private:
  std::set<std::string> taken_;
};

void AppendCsvField(std::string* out, const std::string& text) {
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(text).substr(0, 1);
  const bool formula =
      !start.empty() && absl::StrContains("=+-@", start) && !ParseNumber(text) && text != "-inf";
  const absl::string_view guard = formula ? "'" : "";
  if (text.find_first_of(",\"\r\n") == std::string::npos) {
    absl::StrAppend(out, guard, text);
  } else {
    absl::StrAppend(out, "\"", guard, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  }
}

class CsvWriter final : public ResultsWriter {
 public:
  CsvWriter(const v1::ExperimentStatus& status, Output output)
      : output_(std::move(output)), sheet_(ObjectiveMetric(status.objective())) {}

  void Add(const v1::Trial& trial) override { sheet_.Add(trial); }

  size_t Finish() override {
    const Row metrics = sheet_.MetricNames();
    Headings headings({"id", "state", "attempts", "error"});
    Row row = {"id", "state"};
    Append(row, headings.Claim(sheet_.ParameterNames(), "parameter."));
    Append(row, headings.Claim(metrics, "metric."));
    Append(row, {"attempts", "error"});
    Write(row);
    for (size_t i = 0; i < sheet_.size(); ++i) {
      const v1::Trial trial = sheet_.Get(i);
      row = {absl::StrCat(trial.id()), StateName(trial.state())};
      Append(row, sheet_.ParameterCells(trial, ValueText));
      AppendMetrics(row, trial, metrics, FormatNumber);
      Append(row, {absl::StrCat(trial.attempts()), DescribeError(trial.error())});
      Write(row);
    }
    return 0;
  }

 private:
  void Write(const Row& row) { output_(absl::StrJoin(row, ",", AppendCsvField) + "\r\n"); }

  Output output_;
  Sheet sheet_;
};

class TableWriter final : public ResultsWriter {
 public:
  TableWriter(const v1::ExperimentStatus& status, size_t width, Output output)
      : objective_(status.objective()),
        width_(width),
        output_(std::move(output)),
        sheet_(ObjectiveMetric(objective_)) {}

  void Add(const v1::Trial& trial) override {
    ranks_.push_back(RankOf(trial));
    any_error_ |= trial.has_error();
    sheet_.Add(trial);
  }

  size_t Finish() override {
    // The objective comes before the parameters, so that it is never what is left out.
    other_metrics_ = sheet_.MetricNames();
    const size_t all_metrics = other_metrics_.size();
    other_metrics_.resize(std::min(all_metrics, width_));
    if (!other_metrics_.empty() && other_metrics_.front() == ObjectiveMetric(objective_)) {
      leading_metric_ = {other_metrics_.front()};
      other_metrics_.erase(other_metrics_.begin());
    }
    Row header = Header();
    std::vector<size_t> widths = ColumnWidths(header);
    const size_t shown = widths.size();
    const size_t used = std::accumulate(widths.begin(), widths.end(), 2 * shown);
    header.resize(shown);
    header.emplace_back(any_error_ ? "error" : "");
    widths.push_back(width_ - std::min(width_, used));
    output_(FormatRow(header, widths) + "\n");

    std::ranges::sort(ranks_);
    for (const auto& [group, value, index] : ranks_) {
      const v1::Trial trial = sheet_.Get(index);
      Row row = Cells(trial);
      row.resize(shown);
      row.push_back(DescribeError(trial.error()));
      output_(FormatRow(row, widths) + "\n");
    }
    return 2 + sheet_.ParameterNames().size() + all_metrics - shown;
  }

 private:
  static constexpr size_t kWidestCell = 32;
  static constexpr size_t kErrorRoom = 24;

  // Succeeded trials from best to worst, then the others by id.
  using Rank = std::tuple<int, double, size_t>;

  Rank RankOf(const v1::Trial& trial) const {
    const std::string& name = ObjectiveMetric(objective_);
    const auto metric = trial.metrics().find(name);
    if (name.empty() || trial.state() != v1::Trial::SUCCEEDED || metric == trial.metrics().end() ||
        std::isnan(metric->second)) {
      return {1, 0, sheet_.size()};
    }
    return {0, objective_.has_maximize() ? -metric->second : metric->second, sheet_.size()};
  }

  Row Header() const {
    Row header = {"trial", "state"};
    Headings headings({"trial", "state", any_error_ ? "error" : ""});
    const Row parameters = headings.Claim(sheet_.ParameterNames(), "parameter.");
    Append(header, headings.Claim(leading_metric_, "metric."));
    Append(header, parameters);
    Append(header, headings.Claim(other_metrics_, "metric."));
    return header;
  }

  Row Cells(const v1::Trial& trial) const {
    Row row = {absl::StrCat(trial.id()), StateName(trial.state())};
    AppendMetrics(row, trial, leading_metric_, ShortNumber);
    Append(row, sheet_.ParameterCells(trial, ShortValue));
    AppendMetrics(row, trial, other_metrics_, ShortNumber);
    return row;
  }

  // The widths of as many columns as fit, with room kept for errors.
  std::vector<size_t> ColumnWidths(const Row& header) const {
    std::vector<size_t> widths(header.size());
    const auto widen = [&](const Row& row) {
      for (size_t i = 0; i < row.size(); ++i) {
        widths[i] = std::clamp(TextWidth(row[i]), widths[i], kWidestCell);
      }
    };
    widen(header);
    for (size_t i = 0; i < sheet_.size(); ++i) widen(Cells(sheet_.Get(i)));
    size_t used = any_error_ ? std::min(kErrorRoom, width_ / 4) : 0;
    size_t count = 0;
    while (count < widths.size() && used + widths[count] <= width_) used += widths[count++] + 2;
    widths.resize(count);
    return widths;
  }

  v1::Objective objective_;
  size_t width_;
  Output output_;
  Sheet sheet_;
  std::vector<Rank> ranks_;
  bool any_error_ = false;
  Row leading_metric_;
  Row other_metrics_;
};

}  // namespace

std::unique_ptr<ResultsWriter> ResultsWriter::Make(ResultsFormat format,
                                                   const v1::ExperimentStatus& status, size_t width,
                                                   Output output) {
  switch (format) {
    case ResultsFormat::kJson:
      return std::make_unique<JsonWriter>(status, std::move(output));
    case ResultsFormat::kCsv:
      return std::make_unique<CsvWriter>(status, std::move(output));
    default:
      return std::make_unique<TableWriter>(status, width, std::move(output));
  }
}

}  // namespace covey::cli
