#include "head/web/curves.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/report.h"
#include "common/text.h"
#include "head/web/json.h"

namespace covey::head {
namespace {

// A curve that grows to the first is thinned to the second, which is well above what is drawn.
constexpr size_t kMostHeldPoints = 1 << 16;
constexpr size_t kPointsAfterThinning = 1 << 14;

}  // namespace

TrialCurves::TrialCurves(int64_t trial, const CurveRequest& request)
    : trial_(trial), request_(request) {
  for (const std::string& metric : request.metrics) {
    places_[metric] = curves_.size();
    curves_.push_back({metric});
  }
}

void TrialCurves::Add(const v1::Report& report) {
  if (std::exchange(attempt_, report.attempt()) != report.attempt()) {
    const int64_t restored_step = report.step() - report.number();
    for (Curve& curve : curves_) {
      std::erase_if(curve.points, [&](const Point& point) {
        return restored_step == 0 || point.step > restored_step;
      });
    }
  }
  const size_t named = request_.metrics.size();
  for (size_t i = 0; i < named; ++i) {
    if (const auto value = FindMetric(report, curves_[i].metric))
      Extend(curves_[i], report, *value);
  }
  for (const v1::Metric& metric : report.metrics()) {
    if (metric.kind() == v1::Metric::OTHER) continue;
    if (curves_.size() < request_.most_metrics &&
        places_.try_emplace(metric.name(), curves_.size()).second) {
      curves_.push_back({metric.name()});
    }
    const auto place = places_.find(metric.name());
    if (place != places_.end() && place->second >= named) {
      Extend(curves_[place->second], report, metric.value());
    }
  }
}

void TrialCurves::Extend(Curve& curve, const v1::Report& report, double value) {
  std::vector<Point>& points = curve.points;
  if (points.size() == kMostHeldPoints) points = Thin(points, kPointsAfterThinning);
  const int64_t index = points.empty() ? 0 : points.back().index + 1;
  points.push_back({index, report.step(), report.seconds(), value});
}

std::vector<TrialCurves::Point> TrialCurves::Thin(const std::vector<Point>& points, size_t most) {
  if (points.size() <= most) return points;
  // What cannot be drawn is kept only where there is nothing else.
  const auto low = [](const Point& p) { return std::isfinite(p.value) ? p.value : INFINITY; };
  const auto high = [](const Point& p) { return std::isfinite(p.value) ? p.value : -INFINITY; };
  const auto stretches = static_cast<int64_t>(most - 2) / 2;
  const auto stretch_of = [&](const Point& p) { return p.index * stretches / points.back().index; };

  std::vector<Point> kept = {points.front()};
  const auto last = points.end() - 1;
  for (auto start = points.begin() + 1; start != last;) {
    const auto end = std::ranges::upper_bound(start, last, stretch_of(*start), {}, stretch_of);
    const auto lowest = std::ranges::min_element(start, end, {}, low);
    const auto highest = std::ranges::max_element(start, end, {}, high);
    kept.push_back(*std::min(lowest, highest));
    if (lowest != highest) kept.push_back(*std::max(lowest, highest));
    start = end;
  }
  kept.push_back(*last);
  return kept;
}

void TrialCurves::AppendJson(std::vector<std::string>& curves) const {
  for (const Curve& curve : curves_) {
    if (curve.points.empty()) continue;
    const std::vector<Point> points = Thin(curve.points, request_.most_points);
    const auto column = [&](auto cell) {
      return absl::StrJoin(points, ",", [&](std::string* out, const Point& point) {
        absl::StrAppend(out, cell(point));
      });
    };
    const auto seconds = [](const Point& point) {
      return std::isfinite(point.seconds) ? FormatNumber(std::round(point.seconds * 1e4) / 1e4)
                                          : "0";
    };
    curves.push_back(absl::StrCat(R"({"trial":)", trial_, R"(,"metric":)", JsonQuote(curve.metric),
                                  R"(,"reports":)", points.back().index + 1, R"(,"step":[)",
                                  column([](const Point& p) { return p.step; }), R"(],"seconds":[)",
                                  column(seconds), R"(],"value":[)",
                                  column([](const Point& p) { return RealJson(p.value); }), "]}"));
  }
}

absl::Status AppendCurves(ExperimentReader& reader, int64_t trial, const CurveRequest& request,
                          std::vector<std::string>& curves) {
  TrialCurves gathered(trial, request);
  v1::ListReportsRequest listing;
  listing.set_trial(trial);
  do {
    const absl::StatusOr<v1::ListReportsResponse> page = reader.Reports(listing);
    if (absl::IsNotFound(page.status())) break;
    COVEY_RETURN_IF_ERROR(page.status());
    for (const v1::Report& report : page->reports()) gathered.Add(report);
    listing.set_cursor(page->cursor());
  } while (!listing.cursor().empty());
  gathered.AppendJson(curves);
  return absl::OkStatus();
}

}  // namespace covey::head
