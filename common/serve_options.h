// The defaults and the limits of serving's options, for the head and the SDKs alike.

#pragma once

#include <absl/strings/string_view.h>

#include "common/clock.h"
#include "common/status.h"
#include "covey/v1/deployment.pb.h"

namespace covey {

// With every default filled in, or INVALID_ARGUMENT that names the option and what it must be. Only
// the timeouts that default to none stay unset, and `num_replicas` beside `autoscaling`. Safe to
// repeat.
absl::StatusOr<v1::DeploymentOptions> Completed(v1::DeploymentOptions options);
absl::StatusOr<v1::HttpOptions> Completed(v1::HttpOptions options);

absl::Status CheckApplicationName(absl::string_view name);
absl::Status CheckDeploymentName(absl::string_view name);

// "/", or a path that starts with "/" and does not end with one.
absl::Status CheckRoutePrefix(absl::string_view prefix);

// One of the options' times, which are at most a year.
inline Duration FromSeconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace covey
