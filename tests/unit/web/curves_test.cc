#include "head/web/curves.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/proto.h"
#include "tests/unit/web/json.h"

namespace covey::head {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;

class Drawing : public ::testing::Test {
 protected:
  // The first step of an attempt is the one after `restored`.
  void Report(int64_t step, double y, int attempt = 1, int64_t restored = 0) {
    v1::Report report;
    report.set_step(step);
    report.set_number(step - restored);
    report.set_attempt(attempt);
    report.add_metrics()->set_name("y");
    report.mutable_metrics(0)->set_value(y);
    curves_.Add(report);
  }

  static std::vector<std::string> Of(const TrialCurves& curves) {
    std::vector<std::string> json;
    curves.AppendJson(json);
    return json;
  }

  const CurveRequest request_ = {.metrics = {"y"}, .most_metrics = 3, .most_points = 20};
  TrialCurves curves_{7, request_};
};

TEST_F(Drawing, ALongCurveKeepsItsEndsAndItsSpikes) {
  constexpr int64_t kSteps = 200'000;
  for (int64_t step = 1; step <= kSteps; ++step) {
    const double spike = step == 777 ? 50 : -50;
    Report(step, step == 777 || step == 150'001 ? spike : std::sin(step));
  }
  const ReadJson curve(Of(curves_).at(0));
  const std::vector<double> steps = curve.Numbers("step");
  EXPECT_EQ(curve["reports"].number_value(), kSteps);
  EXPECT_EQ(steps.size(), request_.most_points);
  EXPECT_TRUE(std::ranges::is_sorted(steps));
  EXPECT_EQ(steps.front(), 1);
  EXPECT_EQ(steps.back(), kSteps);
  EXPECT_THAT(curve.Numbers("value"), Contains(50));
  EXPECT_THAT(curve.Numbers("value"), Contains(-50));
}

TEST_F(Drawing, ALaterAttemptReplacesTheStepsThatItDoesAgain) {
  for (const int step : {1, 2, 3, 4}) Report(step, step);
  Report(3, 30, /*attempt=*/2, /*restored=*/2);
  EXPECT_THAT(ReadJson(Of(curves_).at(0)).Numbers("value"), ElementsAre(1, 2, 30));
  Report(1, 100, /*attempt=*/3);
  EXPECT_THAT(ReadJson(Of(curves_).at(0)).Numbers("value"), ElementsAre(100));
}

TEST_F(Drawing, WhatJsonHasNoNumberForIsText) {
  Report(1, NAN);
  Report(2, -INFINITY);
  Report(3, 0.1);
  EXPECT_THAT(Of(curves_), ElementsAre(EndsWith(R"("value":["NaN","-Infinity",0.1]})")));
}

TEST_F(Drawing, TheNamedMetricsComeFirstAndOthersWhileThereIsRoom) {
  curves_.Add(Proto<v1::Report>(R"(
      metrics { name: "word" kind: OTHER } metrics { name: "b" } metrics { name: "a" }
      metrics { name: "c" } metrics { name: "y" })"));
  std::vector<std::string> names;
  for (const std::string& curve : Of(curves_)) {
    names.push_back(ReadJson(curve)["metric"].string_value());
  }
  EXPECT_THAT(names, ElementsAre("y", "b", "a"));
}

}  // namespace
}  // namespace covey::head
