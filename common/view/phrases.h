// The words that several views share. None of them is made printable.

#pragma once

#include <string>
#include <vector>

#include <absl/strings/string_view.h>
#include <google/protobuf/map.h>

#include "common/value.h"
#include "covey/v1/trial.pb.h"

namespace covey {

using NumberMap = google::protobuf::Map<std::string, double>;

// "succeeded".
std::string StateName(v1::Trial::State state);
std::string StateName(v1::ExperimentStatus::State state);

bool HasEnded(const v1::ExperimentStatus& status);

// The trials that have their result.
int64_t Finished(const v1::TrialCounts& counts);

// "17/50", or "17" if the search has no end.
std::string FinishedOfPlanned(const v1::TrialCounts& counts);

// "2 running, 1 paused, 15 succeeded, 2 failed". Empty if there are none of any.
std::string DescribeCounts(const v1::TrialCounts& counts);

// "c=0.3 kernel=rbf".
std::string DescribePoint(const v1::Point& point,
                          std::string (*format)(const v1::Value&) = ValueText);

// As ValueText, but with a drawn number rounded to six digits.
std::string ShortValue(const v1::Value& value);

// Six digits, or all of a whole number.
std::string ShortNumber(double number);

// The keys of `numbers`, sorted.
std::vector<std::string> SortedNames(const NumberMap& numbers);

// "accuracy=0.98 epoch=3", with the objective first.
std::string DescribeMetrics(const v1::Trial& trial, const v1::Objective& objective,
                            std::string (*format)(double) = ShortNumber);

// The metrics of its objectives, in order.
std::vector<std::string> ObjectiveMetrics(const v1::ExperimentStatus& status);

// "accuracy=0.98", for each objective. Empty if there is no best trial.
std::string DescribeBestValue(const v1::ExperimentStatus& status);

// "trials 2, 5 and 9", which no other beats in all objectives. Empty if there are none.
std::string DescribeFront(const v1::ExperimentStatus& status);

// "exited with status 1: ValueError: bad shape", from the last line of output.
std::string DescribeError(const v1::TrialError& error);

// Spells the commands that Covey suggests so that they work as they are printed.
struct CommandHints {
  // What to call the experiment.
  std::string name;

  // " --head HOST:PORT", if the user gave it.
  std::string head_option;

  // "covey VERB NAME", then `rest`, which starts with a space, and the head.
  std::string Command(absl::string_view verb, absl::string_view rest = "") const;
};

}  // namespace covey
