// Applications, their deployments and their replicas, as whole texts.

#pragma once

#include <string>

#include <absl/time/time.h>

#include "covey/v1/serve.pb.h"

namespace covey::cli {

// Each application with a row for each deployment, and where HTTP listens. Times are in `zone`.
std::string FormatServing(const v1::ServeStatus& status, absl::TimeZone zone);
std::string ServingJson(const v1::ServeStatus& status);

// The state of the applications and deployments that have this name, and what keeps any of their
// replicas from running. Empty if there are none.
std::string WhyServing(const v1::ServeStatus& status, const std::string& name);

}  // namespace covey::cli
