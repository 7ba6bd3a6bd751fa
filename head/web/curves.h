// Learning curves: a trial's reports by metric, thinned for drawing.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "covey/v1/report.pb.h"
#include "head/store/experiment_reader.h"

namespace covey::head {

struct CurveRequest {
  // These come first, and may name a report's own fields.
  std::vector<std::string> metrics;

  // Others follow as they are first reported, up to this many in all.
  size_t most_metrics = 20;

  // At least 4.
  size_t most_points = 200;
};

// Takes one trial's reports in order, in memory that does not grow with their number.
class TrialCurves {
 public:
  TrialCurves(int64_t trial, const CurveRequest& request);

  void Add(const v1::Report& report);

  // Adds a Curve of dashboard/src/api_types.ts for each metric that has been reported.
  void AppendJson(std::vector<std::string>& curves) const;

 private:
  struct Point {
    // Its place in the whole curve, from 0.
    int64_t index;
    int64_t step;
    double seconds;
    double value;
  };

  struct Curve {
    std::string metric;
    std::vector<Point> points;
  };

  // The first, the last, and the lowest and highest of each stretch between them.
  static std::vector<Point> Thin(const std::vector<Point>& points, size_t most);
  static void Extend(Curve& curve, const v1::Report& report, double value);

  const int64_t trial_;
  const CurveRequest& request_;
  int attempt_ = 0;
  std::vector<Curve> curves_;
  absl::flat_hash_map<std::string, size_t> places_;
};

// Adds the curves of a trial that is stored. It blocks.
absl::Status AppendCurves(ExperimentReader& reader, int64_t trial, const CurveRequest& request,
                          std::vector<std::string>& curves);

}  // namespace covey::head
