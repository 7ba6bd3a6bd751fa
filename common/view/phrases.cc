#include "common/view/phrases.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text.h"
#include "common/value.h"

namespace covey {

std::string StateName(v1::Trial::State state) {
  return absl::AsciiStrToLower(v1::Trial::State_Name(state));
}

std::string StateName(v1::ExperimentStatus::State state) {
  return absl::AsciiStrToLower(v1::ExperimentStatus::State_Name(state));
}

bool HasEnded(const v1::ExperimentStatus& status) {
  return status.state() == v1::ExperimentStatus::SUCCEEDED ||
         status.state() == v1::ExperimentStatus::STOPPED ||
         status.state() == v1::ExperimentStatus::FAILED;
}

int64_t Finished(const v1::TrialCounts& counts) {
  return counts.succeeded() + counts.stopped() + counts.failed();
}

std::string FinishedOfPlanned(const v1::TrialCounts& counts) {
  return absl::StrCat(Finished(counts),
                      counts.has_planned() ? absl::StrCat("/", counts.planned()) : "");
}

std::string DescribeCounts(const v1::TrialCounts& counts) {
  std::vector<std::string> parts;
  for (const auto& [count, state] : {std::pair(counts.running(), " running"),
                                     {counts.paused(), " paused"},
                                     {counts.succeeded(), " succeeded"},
                                     {counts.stopped(), " stopped early"},
                                     {counts.failed(), " failed"}}) {
    if (count > 0) parts.push_back(absl::StrCat(count, state));
  }
  return absl::StrJoin(parts, ", ");
}

std::string ShortValue(const v1::Value& value) {
  constexpr size_t kLongestTyped = 12;
  std::string text = ValueText(value);
  return value.has_real() && text.size() > kLongestTyped ? ShortNumber(value.real()) : text;
}

std::string DescribePoint(const v1::Point& point, std::string (*format)(const v1::Value&)) {
  return absl::StrJoin(point.values(), " ", [&](std::string* out, const v1::Assignment& value) {
    absl::StrAppend(out, value.name(), "=", ShellQuote(format(value.value())));
  });
}

std::string ShortNumber(double number) {
  const bool whole = std::abs(number) < 1e15 && number == std::trunc(number);
  return whole ? FormatNumber(number) : absl::StrCat(absl::SixDigits(number));
}

std::vector<std::string> SortedNames(const NumberMap& numbers) {
  std::vector<std::string> names;
  for (const auto& [name, number] : numbers) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

std::string DescribeMetrics(const v1::Trial& trial, const v1::Objective& objective,
                            std::string (*format)(double)) {
  std::vector<std::string> names = SortedNames(trial.metrics());
  const auto first = std::ranges::find(names, ObjectiveMetric(objective));
  if (first != names.end()) std::rotate(names.begin(), first, first + 1);
  return absl::StrJoin(names, " ", [&](std::string* out, const std::string& name) {
    absl::StrAppend(out, name, "=", format(trial.metrics().at(name)));
  });
}

std::vector<std::string> ObjectiveMetrics(const v1::ExperimentStatus& status) {
  if (ObjectiveMetric(status.objective()).empty()) return {};
  std::vector<std::string> names = {ObjectiveMetric(status.objective())};
  for (const v1::Objective& more : status.more_objectives()) names.push_back(ObjectiveMetric(more));
  return names;
}

std::string DescribeBestValue(const v1::ExperimentStatus& status) {
  std::vector<std::string> parts;
  for (const std::string& name : ObjectiveMetrics(status)) {
    const auto value = status.best().metrics().find(name);
    if (value == status.best().metrics().end()) continue;
    parts.push_back(absl::StrCat(name, "=", ShortNumber(value->second)));
  }
  return absl::StrJoin(parts, " ");
}

std::string DescribeFront(const v1::ExperimentStatus& status) {
  if (status.front().empty()) return "";
  std::vector<std::string> ids;
  for (const int64_t id : status.front()) ids.push_back(absl::StrCat(id));
  return absl::StrCat(ids.size() == 1 ? "trial " : "trials ", JoinWords(ids));
}

std::string DescribeError(const v1::TrialError& error) {
  const absl::string_view output = absl::StripTrailingAsciiWhitespace(error.last_output());
  if (output.empty() || error.kind() != v1::TrialError::CRASHED) return error.message();
  return absl::StrCat(error.message(), ": ",
                      absl::StripAsciiWhitespace(output.substr(output.rfind('\n') + 1)));
}

std::string CommandHints::Command(absl::string_view verb, absl::string_view rest) const {
  return absl::StrCat("covey ", verb, " ", ShellQuote(name), rest, head_option);
}

}  // namespace covey
