// The head has no Python, so for Serve.Run a worker imports the application. The experiment engine
// ships the files, runs the program and keeps its log, as it does for any command.

#pragma once

#include "common/status.h"
#include "covey/v1/experiments.pb.h"
#include "covey/v1/serve.pb.h"

namespace covey::head {

// An experiment named "serve-run", whose one trial holds no resources and succeeds once the
// application runs. It lacks the request's archive. INVALID_ARGUMENT names the field at fault.
absl::StatusOr<v1::SubmitRequest> MakeDeployer(const v1::RunApplicationRequest& request);

}  // namespace covey::head
