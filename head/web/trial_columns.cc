#include "head/web/trial_columns.h"

#include <array>
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/sheet/sheet.h"
#include "common/text.h"
#include "common/value.h"
#include "common/view/phrases.h"
#include "head/tune/tally.h"
#include "head/web/json.h"

namespace covey::head {
namespace {

// A page is a few tens of milliseconds' work, here and for the browser.
constexpr size_t kMostPageBytes = 1 << 20;

// Where columns are sparse, most cells are nulls that have not been written yet.
constexpr size_t kMostPageCells = 500'000;

constexpr int64_t kLargestExactInteger = int64_t{1} << 53;

std::string TimeCell(bool is_set, const google::protobuf::Timestamp& time) {
  if (!is_set) return "null";
  const int64_t millis = absl::ToUnixMillis(FromProto(time));
  return FormatNumber(static_cast<double>(millis) / 1000);
}

std::string ParameterCell(const v1::Value& value) {
  if (value.has_real()) return RealJson(value.real());
  if (value.integer() > kLargestExactInteger || value.integer() < -kLargestExactInteger) {
    return absl::StrCat("\"", value.integer(), "\"");
  }
  return value.kind_case() == v1::Value::KIND_NOT_SET ? "null" : ValueJson(value);
}

constexpr std::array kFixedNames = {"id",   "state", "ranked", "attempts", "step",
                                    "node", "start", "end",    "note"};

std::array<std::string, kFixedNames.size()> FixedCells(const internal::TrialRecord& record) {
  const v1::Trial& trial = record.trial();
  return {absl::StrCat(trial.id()),
          absl::StrCat(static_cast<int>(trial.state())),
          IsRanked(record) ? "1" : "0",
          absl::StrCat(trial.attempts()),
          absl::StrCat(trial.step()),
          JsonQuote(trial.node()),
          TimeCell(trial.has_start_time(), trial.start_time()),
          TimeCell(trial.has_end_time(), trial.end_time()),
          JsonQuote(trial.has_error() ? DescribeError(trial.error()) : ReasonText(trial))};
}

}  // namespace

int ShownMetrics::Admit(const std::string& name) {
  if (const auto known = places.find(name); known != places.end()) return known->second;
  if (names.size() == kMost) {
    has_more = true;
    return -1;
  }
  names.push_back(name);
  return places[name] = static_cast<int>(names.size()) - 1;
}

void TrialColumns::Add(const internal::TrialRecord& record) {
  const auto cells = FixedCells(record);
  fixed_.resize(cells.size());
  for (size_t i = 0; i < cells.size(); ++i) Put(fixed_[i], cells[i]);

  for (const v1::Assignment& value : record.trial().parameters().values()) {
    const auto [place, is_new] = parameter_places_.try_emplace(value.name(), parameters_.size());
    if (is_new) parameters_.push_back({.name = value.name()});
    Put(parameters_[place->second], ParameterCell(value.value()));
  }
  const NumberMap& metrics = record.trial().metrics();
  for (const std::string& name : SortedNames(metrics)) {
    const int place = shown_.Admit(name);
    while (metrics_.size() < shown_.names.size()) {
      metrics_.push_back({.name = shown_.names[metrics_.size()]});
    }
    if (place >= 0) Put(metrics_[place], RealJson(metrics.at(name)));
  }
  ++rows_;
}

void TrialColumns::Put(Column& column, absl::string_view cell) {
  if (column.rows > rows_) return;  // A point from a disk may name a parameter twice.
  for (; column.rows < rows_; ++column.rows) column.cells += "null,";
  absl::StrAppend(&column.cells, cell, ",");
  ++column.rows;
  bytes_ += cell.size() + 1;
}

bool TrialColumns::IsFull() const {
  return bytes_ >= kMostPageBytes ||
         rows_ * (parameters_.size() + metrics_.size()) >= kMostPageCells;
}

void TrialColumns::AppendArray(std::string& json, const Column& column) const {
  absl::StrAppend(&json, "[", column.cells);
  for (size_t row = column.rows; row < rows_; ++row) json += "null,";
  if (rows_ > 0) json.pop_back();
  json += "]";
}

void TrialColumns::AppendNamed(std::string& json, const std::vector<Column>& columns) const {
  json += "[";
  for (const Column& column : columns) {
    absl::StrAppend(&json, &column == &columns.front() ? "" : ",", R"({"name":)",
                    JsonQuote(column.name), R"(,"values":)");
    AppendArray(json, column);
    json += "}";
  }
  json += "]";
}

std::string TrialColumns::Members() const {
  std::string json;
  const Column none;
  for (size_t i = 0; i < kFixedNames.size(); ++i) {
    absl::StrAppend(&json, "\"", kFixedNames[i], "\":");
    AppendArray(json, fixed_.empty() ? none : fixed_[i]);
    json += ",";
  }
  json += R"("parameters":)";
  AppendNamed(json, parameters_);
  json += R"(,"metrics":)";
  AppendNamed(json, metrics_);
  absl::StrAppend(&json, R"(,"moreMetrics":)", FlagJson(shown_.has_more));
  return json;
}

}  // namespace covey::head
