#pragma once

#include <source_location>

#include <absl/strings/string_view.h>

// Crashes unless `condition` holds, in every build. For Covey's own bugs only: whatever comes from
// a user, a peer or a disk gets an absl::Status.
#define COVEY_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::covey::Crash("check failed: " #condition))

namespace covey {

[[noreturn]] void Crash(absl::string_view what,
                        std::source_location where = std::source_location::current());

}  // namespace covey
