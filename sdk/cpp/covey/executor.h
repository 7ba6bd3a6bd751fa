// Running calls, and how a call and its error are spelled between one C++ process and another.

#pragma once

#include <cstdint>
#include <string>

#include "covey/invoke.h"
#include "sdk/cpp/client/client.h"
#include "sdk/cpp/covey/session.h"

namespace covey::inline sdk {

// For Call.options.
std::string CallOptions(const detail::Entry& entry, bool retry_errors);

// The error of an object that has failed.
absl::Status ErrorOf(const client::Contents& contents);

// Runs the calls that the process is given, until it is to exit, and then destroys its actor.
void RunCalls(Session& session);

}  // namespace covey::inline sdk
