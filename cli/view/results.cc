#include "cli/view/results.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <ranges>
#include <tuple>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/view/json.h"
#include "common/sheet/csv_sheet.h"
#include "common/sheet/sheet.h"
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

class JsonWriter final : public ResultsWriter {
 public:
  JsonWriter(const v1::ExperimentStatus& status, Output output)
      : output_(std::move(output)), folder_(status.folder()), front_(status) {
    output_(absl::StrCat(R"({"name": )", JsonQuote(status.name()), R"(, "id": )",
                         JsonQuote(status.id()), R"(, "state": ")", StateName(status.state()),
                         R"(", "reason": )", TextJson(status.state_reason()),
                         ",\n \"folder\": ", JsonQuote(status.folder()),
                         ",\n \"best\": ", status.has_best() ? TrialJson(status.best()) : "null",
                         ",\n \"trials\": ["));
  }

  void Add(const v1::Trial& trial) override {
    const std::string json = "\n  " + TrialJson(trial);
    output_(absl::StrCat(std::exchange(separator_, ","), json));
    if (front_.Has(trial)) pareto_.push_back(json);
  }

  size_t Finish() override {
    if (front_.exists()) output_(absl::StrCat("],\n \"pareto\": [", absl::StrJoin(pareto_, ",")));
    output_("]}\n");
    return 0;
  }

 private:
  std::string CheckpointJson(const v1::Report& saved) const {
    if (saved.checkpoint().empty()) return "null";
    return absl::StrCat(R"({"path": )", JsonQuote((folder_ / saved.checkpoint()).string()),
                        R"(, "step": )", saved.step(), "}");
  }

  std::string TrialJson(const v1::Trial& trial) const {
    std::string json = absl::StrCat(
        R"({"id": )", trial.id(), R"(, "state": ")", StateName(trial.state()),
        R"(", "parameters": )", PointJson(trial.parameters()), R"(, "metrics": )",
        NumbersJson(trial.metrics(), SortedNames(trial.metrics())), R"(, "attempts": )",
        trial.attempts(), R"(, "error": )", TextJson(ErrorText(trial)), R"(, "reason": )",
        TextJson(trial.reason()), R"(, "step": )", trial.step(), R"(, "checkpoint": )",
        CheckpointJson(trial.checkpoint()));
    if (!trial.name().empty()) {
      absl::StrAppend(&json, R"(, "name": )", JsonQuote(trial.name()), R"(, "folder": )",
                      TextJson(trial.folder()));
    }
    return json + "}";
  }

  Output output_;
  std::filesystem::path folder_;
  Front front_;
  absl::string_view separator_;
  std::vector<std::string> pareto_;
};

class CsvWriter final : public ResultsWriter {
 public:
  CsvWriter(const v1::ExperimentStatus& status, Output output)
      : output_(std::move(output)), csv_(status) {}

  void Add(const v1::Trial& trial) override { csv_.Add(trial); }

  size_t Finish() override {
    csv_.Write(output_);
    return 0;
  }

 private:
  Output output_;
  CsvSheet csv_;
};

class TableWriter final : public ResultsWriter {
 public:
  TableWriter(const v1::ExperimentStatus& status, size_t width, Output output)
      : objective_(status.objective()),
        objectives_(ObjectiveMetrics(status)),
        best_(status.best().id()),
        front_(status),
        width_(width),
        output_(std::move(output)) {}

  void Add(const v1::Trial& trial) override {
    ranks_.push_back(RankOf(trial));
    if (trial.has_error() && remark_heading_.empty()) remark_heading_ = "error";
    if (!ReasonText(trial).empty()) remark_heading_ = "reason";
    any_part_way_ |=
        trial.step() > 0 && trial.state() != v1::Trial::SUCCEEDED && !trial.has_error();
    sheet_.Add(trial);
  }

  size_t Finish() override {
    // The objectives come before the parameters, so that they are never what is left out.
    parameters_ = sheet_.ParameterNames();
    const Row metrics = sheet_.MetricNames(objectives_);
    for (const std::string& name : metrics | std::views::take(width_)) {
      const bool leads = std::ranges::find(objectives_, name) != objectives_.end();
      (leads ? leading_metrics_ : other_metrics_).push_back(name);
    }
    Row header = Header();
    const size_t columns = header.size() + metrics.size() - std::min(metrics.size(), width_);
    std::vector<size_t> widths = ColumnWidths(header);
    const size_t shown = widths.size();
    const size_t used = std::accumulate(widths.begin(), widths.end(), 2 * shown);
    header.resize(shown);
    header.push_back(remark_heading_);
    widths.push_back(width_ - std::min(width_, used));
    output_(FormatRow(header, widths) + "\n");

    std::ranges::sort(ranks_);
    for (const auto& [group, value, index] : ranks_) {
      const v1::Trial trial = sheet_.Get(index);
      Row row = Cells(trial);
      row.resize(shown);
      row.push_back(trial.has_error() ? DescribeError(trial.error()) : ReasonText(trial));
      output_(FormatRow(row, widths) + "\n");
    }
    return columns - shown;
  }

 private:
  static constexpr size_t kWidestCell = 32;
  static constexpr size_t kRemarkRoom = 24;

  // Within each, from best to worst, and then by id.
  enum class Group { kBest, kFront, kSucceeded, kStopped, kUnranked };
  using Rank = std::tuple<Group, double, size_t>;

  Group GroupOf(const v1::Trial& trial) const {
    if (trial.id() == best_) return Group::kBest;
    if (front_.Has(trial)) return Group::kFront;
    if (trial.state() == v1::Trial::SUCCEEDED) return Group::kSucceeded;
    return trial.state() == v1::Trial::STOPPED ? Group::kStopped : Group::kUnranked;
  }

  Rank RankOf(const v1::Trial& trial) const {
    const Group group = GroupOf(trial);
    const auto metric = trial.metrics().find(ObjectiveMetric(objective_));
    if (group == Group::kUnranked || metric == trial.metrics().end() ||
        !std::isfinite(metric->second)) {
      return {Group::kUnranked, 0, sheet_.size()};
    }
    return {group, objective_.has_maximize() ? -metric->second : metric->second, sheet_.size()};
  }

  Row Header() const {
    Row header = {"trial", "state"};
    if (front_.exists()) header.emplace_back("pareto");
    if (any_part_way_) header.emplace_back("steps");
    Row fixed = header;
    fixed.push_back(remark_heading_);
    Headings headings(fixed);
    const Row parameters = headings.Claim(parameters_, "parameter.");
    Append(header, headings.Claim(leading_metrics_, "metric."));
    Append(header, parameters);
    Append(header, headings.Claim(other_metrics_, "metric."));
    return header;
  }

  Row Cells(const v1::Trial& trial) const {
    Row row = {absl::StrCat(trial.id()), StateName(trial.state())};
    if (front_.exists()) row.emplace_back(front_.Has(trial) ? "*" : "");
    if (any_part_way_) row.push_back(absl::StrCat(trial.step()));
    AppendMetrics(row, trial, leading_metrics_, ShortNumber);
    AppendParameters(row, trial, parameters_, ShortValue);
    AppendMetrics(row, trial, other_metrics_, ShortNumber);
    return row;
  }

  // The widths of as many columns as fit, with room kept for errors and reasons.
  std::vector<size_t> ColumnWidths(const Row& header) const {
    std::vector<size_t> widths(header.size());
    const auto widen = [&](const Row& row) {
      for (size_t i = 0; i < row.size(); ++i) {
        widths[i] = std::clamp(TextWidth(row[i]), widths[i], kWidestCell);
      }
    };
    widen(header);
    for (size_t i = 0; i < sheet_.size(); ++i) widen(Cells(sheet_.Get(i)));
    size_t used = remark_heading_.empty() ? 0 : std::min(kRemarkRoom, width_ / 4);
    size_t count = 0;
    while (count < widths.size() && used + widths[count] <= width_) used += widths[count++] + 2;
    widths.resize(count);
    return widths;
  }

  v1::Objective objective_;
  Row objectives_;
  int64_t best_;
  Front front_;
  size_t width_;
  Output output_;
  Sheet sheet_;
  std::vector<Rank> ranks_;

  // Of the last column. Empty if no trial has anything for it.
  std::string remark_heading_;
  bool any_part_way_ = false;

  Row leading_metrics_;
  Row parameters_;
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
