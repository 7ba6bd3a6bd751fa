// Short ways to describe a search, and to run one as the engine does.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/value.h"
#include "head/search/searcher.h"
#include "tests/unit/spec/experiments.h"

namespace covey::head {

inline constexpr const char* kAnyCommand = R"( command { shell: "cat $COVEY_PARAMETERS" } )";
inline constexpr const char* kAnyFunction =
    R"( function { name: "f" key_prefix: "abcde" } parallel: 1 )";
inline constexpr const char* kLowLoss = R"( objective { minimize: "loss" } )";

// Fields called `field`, one for each of `values`. Those that look like whole numbers are integers.
inline std::string ValueFields(const std::string& field, const std::vector<std::string>& values) {
  std::string text;
  for (const std::string& value : values) {
    int64_t number = 0;
    absl::StrAppend(
        &text, " ", field, " { ",
        absl::SimpleAtoi(value, &number) ? "integer: " + value : "text: '" + value + "'", " } ");
  }
  return text;
}

inline std::string Listed(const std::string& name, const std::vector<std::string>& values,
                          const std::string& more = "") {
  return absl::StrCat(" parameters { name: '", name, "'", ValueFields("values", values), more,
                      "} ");
}

inline std::string Ranged(const std::string& name, const std::string& range,
                          const std::string& more = "") {
  return absl::StrCat(" parameters { name: '", name, "' range {", range, "} ", more, "} ");
}

inline std::string OnlyIf(const std::string& parent, const std::vector<std::string>& values) {
  return absl::StrCat(" when { parameter: '", parent, "'", ValueFields("values", values), "} ");
}

inline std::string Given(const std::vector<std::pair<std::string, std::string>>& values) {
  std::string text = " points { ";
  for (const auto& [name, value] : values) {
    absl::StrAppend(&text, "values { name: '", name, "'", ValueFields("value", {value}), "} ");
  }
  return text + "} ";
}

// Like "1,rbf".
inline std::string Brief(const v1::Point& point) {
  return absl::StrJoin(point.values(), ",", [](std::string* out, const v1::Assignment& given) {
    *out += ValueText(given.value());
  });
}

// An experiment, its trials, and where its search stands.
struct Sweep {
  // Adds up to `count` trials, with a new searcher, and gives their points in brief.
  std::vector<std::string> Take(int64_t count = 1000) {
    const std::unique_ptr<Searcher> searcher = MakeSearcher(experiment);
    const bool learns = Learns(experiment);
    for (size_t i = 0; i < (learns ? trials.size() : before_change); ++i)
      searcher->Observe(trials[i]);
    std::vector<std::string> points;
    while (std::ssize(points) < count) {
      const Suggestion suggestion = searcher->Suggest(position);
      if (suggestion.kind != Suggestion::Kind::kPoint) break;
      position = suggestion.position;
      points.push_back(Brief(suggestion.point));
      Observation& trial = trials.emplace_back(Observation{
          .trial = std::ssize(trials) + 1, .point = suggestion.point, .note = suggestion.note});
      if (learns) searcher->Observe(trial);
      trial.finished = true;
      trial.losses = {loss(trial.point)};
      if (learns) searcher->Observe(trial);
    }
    return points;
  }

  // Adds the rest of the experiment's `trials`.
  std::string Finish() {
    return absl::StrJoin(Take(experiment.trials() - std::ssize(trials)), " ");
  }

  v1::Experiment experiment;
  std::function<double(const v1::Point&)> loss = [](const v1::Point&) { return 0.0; };
  uint64_t position = 0;
  std::vector<Observation> trials;

  // How many of the trials were chosen before the space last changed.
  size_t before_change = 0;
};

}  // namespace covey::head
