#include "head/serve/autoscaler.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>

#include "common/serve_options.h"
#include "common/text.h"

namespace covey::head {
namespace {

constexpr int kReadingsInAPeriod = 100;

// Of one replica. Reports arrive unevenly, and that must not round an exact fit up.
constexpr double kScalingSlack = 0.05;

int WithinLimits(const v1::Autoscaling& options, double replicas) {
  return static_cast<int>(
      std::clamp<double>(std::ceil(replicas), options.min_replicas(), options.max_replicas()));
}

// One step from `present` towards `needed`. Only the last replica gives way to none.
int ScalingStep(const v1::Autoscaling& options, int present, double needed, bool is_up) {
  if (is_up) {
    const double step = options.upscaling_factor() * (needed - present);
    return WithinLimits(options, present + std::max(step, 1.0));
  }
  const double step = options.downscaling_factor() * (present - needed);
  return WithinLimits(options, std::max(present - std::max(step, 1.0), present > 1 ? 1.0 : 0.0));
}

Autoscaler::Decision Scaled(int from, int to, absl::string_view reason) {
  return {to, absl::StrCat("scaled from ", from, " to ", Plural(to, "replica"), " ", reason)};
}

std::string ForRequests(const v1::Autoscaling& options, double average) {
  const double rounded = std::round(average * 10) / 10;
  return absl::StrCat("for ", FormatNumber(rounded), rounded == 1 ? " request" : " requests",
                      " at once, with a target of ",
                      FormatNumber(options.target_ongoing_requests()), " for each");
}

}  // namespace

std::optional<Autoscaler::Decision> Autoscaler::Decide(const v1::Autoscaling& options,
                                                       const Traffic& traffic, int present,
                                                       Instant now) {
  const Duration period = FromSeconds(options.look_back_period_s());
  const double average = Average(traffic, period, now);
  if (const int allowed = WithinLimits(options, present); allowed != present) {
    return Scaled(present, allowed,
                  allowed > present ? "to reach min_replicas" : "to stay within max_replicas");
  }

  const std::optional<Instant> last = traffic.last_request();
  const bool in_use = traffic.Unfinished(now) > 0 || (last && now - *last <= period);
  if (present == 0 && in_use) {
    return Scaled(0, WithinLimits(options, options.upscaling_factor()), "because a request came");
  }
  const double share = average / options.target_ongoing_requests() - kScalingSlack;
  const double needed = in_use ? std::max(share, 1.0) : 0;
  const int wanted = WithinLimits(options, needed);
  if (wanted == present) {
    trend_.reset();
    return std::nullopt;
  }

  const bool is_up = wanted > present;
  const int goal = ScalingStep(options, present, needed, is_up);
  const double down_s =
      goal > 0 ? options.downscale_delay_s() : options.downscale_to_zero_delay_s();
  if (!HasLasted(present, is_up, FromSeconds(is_up ? options.upscale_delay_s() : down_s), now)) {
    return std::nullopt;
  }
  const Duration quiet = now - last.value_or(trend_->since);
  trend_.reset();
  if (in_use) return Scaled(present, goal, ForRequests(options, average));
  if (goal == 0) {
    readings_.clear();
    earlier_seconds_ = traffic.RequestSeconds(now);
    earlier_request_ = last;
  }
  return Scaled(present, goal, absl::StrCat("after ", FormatDuration(quiet), " with no request"));
}

double Autoscaler::Average(const Traffic& traffic, Duration period, Instant now) {
  if (readings_.empty()) {
    if (traffic.last_request() == earlier_request_) return 0;
    readings_.push_back({now - Traffic::kReportInterval, earlier_seconds_});
  }
  const double seconds = traffic.RequestSeconds(now);
  // Over less than one report, the average would only show when they arrive.
  period = std::max(period, Traffic::kReportInterval);
  if (now - readings_.back().time >= period / kReadingsInAPeriod) {
    readings_.push_back({now, seconds});
  }
  while (readings_.size() > 1 && now - readings_[1].time >= period) readings_.pop_front();
  const std::chrono::duration<double> span = now - readings_.front().time;
  return std::max(0.0, (seconds - readings_.front().request_seconds) / span.count());
}

bool Autoscaler::HasLasted(int from, bool is_up, Duration delay, Instant now) {
  if (!trend_ || trend_->from != from || trend_->is_up != is_up) trend_ = Trend{from, is_up, now};
  return now - trend_->since >= delay;
}

}  // namespace covey::head
