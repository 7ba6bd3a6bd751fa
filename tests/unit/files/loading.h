#pragma once

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/files/load.h"
#include "common/value.h"

namespace covey::cli {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

inline LoadedExperiment Accepted(const absl::StatusOr<LoadedExperiment>& loaded) {
  EXPECT_TRUE(loaded.ok()) << loaded.status();
  return loaded.value_or(LoadedExperiment());
}

inline std::string Refused(const absl::StatusOr<LoadedExperiment>& loaded) {
  EXPECT_EQ(loaded.status().code(), absl::StatusCode::kInvalidArgument);
  return std::string(loaded.status().message());
}

inline v1::Experiment Load(const std::string& text, const RunFlags& flags = {}) {
  return Accepted(LoadFile("sweep.yaml", text, flags)).experiment;
}

inline std::vector<std::string> Notices(const std::string& text, const RunFlags& flags = {}) {
  return Accepted(LoadFile("sweep.yaml", text, flags)).notices;
}

inline std::string Faults(const std::string& text, const RunFlags& flags = {}) {
  return Refused(LoadFile("sweep.yaml", text, flags));
}

// Its next line is line 3.
inline std::string With(const std::string& lines) {
  return "command: echo {x}\nparameters: {x: [1, 2]}\n" + lines;
}

// The first parameter's range, or each of its values as JSON and then any spelling: "0.001<1e-3>".
inline std::string FirstParameter(const v1::Experiment& experiment) {
  if (experiment.parameters().empty()) return "(none)";
  const v1::Parameter& parameter = experiment.parameters(0);
  std::string text = parameter.range().ShortDebugString();
  for (const v1::Value& value : parameter.values()) {
    text += (text.empty() ? "" : " ") + ValueJson(value);
    if (!value.spelling().empty()) text += "<" + value.spelling() + ">";
  }
  return text;
}

}  // namespace covey::cli
