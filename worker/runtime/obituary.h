#pragma once

#include <string>

#include "worker/runtime/host.h"

namespace covey::worker {

// What is said of a lease whose process has gone.
struct Obituary {
  // To the origins of the calls that it had.
  internal::Value why;

  // To the head.
  internal::Exit exit;
};

Obituary WriteObituary(const HostedLease& lease, const Executor& executor, internal::Exit exit,
                       const std::string& node, const std::string& last_output);

}  // namespace covey::worker
