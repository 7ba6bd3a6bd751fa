// Between the structs of <covey/serve.h> and their messages.

#pragma once

#include "covey/serve.h"
#include "covey/v1/serve.pb.h"

namespace covey::inline sdk::serve {

// INVALID_ARGUMENT if an option is bad.
absl::StatusOr<v1::DeploymentOptions> ToMessage(const Options& options);
absl::StatusOr<v1::HttpOptions> ToMessage(const HttpOptions& options);

ServeStatus FromMessage(const v1::ServeStatus& message);

}  // namespace covey::inline sdk::serve
