#include "head/tune/verdict.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/clock.h"
#include "common/exit.h"
#include "common/report.h"
#include "common/text.h"
#include "common/value.h"
#include "covey/internal/work.pb.h"
#include "head/tune/objectives.h"

namespace covey::head {
namespace {

std::string DescribeMissingMetric(const std::string& metric, const v1::Trial& trial,
                                  const std::string& last_output) {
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

// "ValueError: bad": the first line after a traceback's title and its frames, which are indented.
std::string Headline(absl::string_view traceback) {
  constexpr size_t kLongest = 300;
  absl::string_view headline;
  bool follows_frames = true;
  for (const absl::string_view line : absl::StrSplit(traceback, '\n', absl::SkipWhitespace())) {
    if (absl::StartsWith(line, "  File ")) follows_frames = true;
    if (!absl::StartsWith(line, " ") && std::exchange(follows_frames, false)) headline = line;
    if (line.data() == traceback.data() && absl::StrContains(line, " failed (pid=")) {
      follows_frames = true;
    }
  }
  return ToUtf8(headline.substr(0, kLongest)) + (headline.size() > kLongest ? "..." : "");
}

std::optional<v1::TrialError> Raised(const internal::Exit& exit) {
  internal::Value death;
  if (!death.ParseFromString(exit.death()) || !death.has_failure()) return std::nullopt;
  const std::string& message = death.failure().message();
  v1::TrialError error;
  error.set_kind(v1::TrialError::RAISED);
  error.set_message((death.failure().kind() == internal::Failure::RAISED ? "raised " : "failed: ") +
                    Headline(message));
  error.set_last_output(message);
  error.set_exception(death.data());
  return error;
}

std::optional<v1::TrialError> CheckResult(const std::string& metric, const v1::Trial& trial,
                                          const internal::Exit& exit) {
  const auto reported = trial.metrics().find(metric);
  if (reported == trial.metrics().end()) {
    return MakeError(v1::TrialError::NO_METRIC,
                     DescribeMissingMetric(metric, trial, exit.last_output()), exit);
  }
  if (std::isfinite(reported->second)) return std::nullopt;
  const std::string value = FormatNumber(reported->second);
  return MakeError(v1::TrialError::NO_METRIC,
                   absl::StrCat("reported ", metric, "=", value, ", which cannot be ranked"), exit);
}

}  // namespace

std::optional<v1::TrialError> CheckReport(const v1::Experiment& experiment,
                                          const std::vector<std::string>& judged,
                                          const v1::Report& report) {
  const auto lacks = [&](const std::string& name) { return !FindMetric(report, name); };
  const auto found = std::ranges::find_if(judged, lacks);
  const std::string& clock = experiment.scheduler().clock();
  if (found == judged.end() && (!experiment.has_scheduler() || !lacks(clock))) return std::nullopt;

  const std::string& missing = found == judged.end() ? clock : *found;
  std::vector<std::string> seen;
  for (const v1::Metric& metric : report.metrics()) seen.push_back(metric.name());
  return MakeError(v1::TrialError::NO_METRIC,
                   absl::StrCat("reported ", seen.empty() ? "no metric" : JoinWords(seen, 20),
                                ", and not ", JsonQuote(missing), DidYouMean(missing, seen)),
                   {});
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
  if (exit.out_of_memory()) return MakeError(Error::OUT_OF_MEMORY, exit.error(), exit);
  if (std::optional<v1::TrialError> raised = Raised(exit)) return raised;
  if (exit.cause() == internal::Exit::FINISHED && !exit.error().empty()) {
    return MakeError(Error::CRASHED, "failed: " + exit.error(), exit);
  }
  if (exit.status() != 0 || exit.signal() != 0) {
    return MakeError(Error::CRASHED, DescribeExit(exit), exit);
  }
  if (experiment.has_function()) return std::nullopt;
  for (const v1::Objective& objective : ObjectivesOf(experiment)) {
    std::optional<v1::TrialError> error = CheckResult(ObjectiveMetric(objective), trial, exit);
    if (!error) continue;
    if (const std::string& file = experiment.metrics().file();
        !file.empty() && trial.metrics().empty()) {
      error->set_message(absl::StrCat("ended with no metric in $COVEY_METRICS/", file,
                                      ". Each trial has a folder of its own for that file, so a "
                                      "program that has the path built "
                                      "in must take it as an argument instead"));
    }
    return error;
  }
  return std::nullopt;
}

}  // namespace covey::head
