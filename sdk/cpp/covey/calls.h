// The parts of the calling side that requests and deployments have in common with actors.

#pragma once

#include <string>

#include "covey/invoke.h"
#include "sdk/cpp/client/client.h"
#include "sdk/cpp/covey/session.h"

namespace covey::inline sdk {

// INVALID_ARGUMENT unless it is UTF-8.
absl::Status CheckText(absl::string_view option, const std::string& text);

// Fills in `spec`, but for its constructor's id and arguments, and returns the arguments.
absl::StatusOr<client::Payload> DescribeActor(Session& session,
                                              const detail::Construction& construction,
                                              const ActorOptions& options,
                                              internal::ActorSpec& spec);

}  // namespace covey::inline sdk
