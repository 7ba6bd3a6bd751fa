#pragma once

#include <string>

#include "common/ids.h"
#include "covey/internal/lease.pb.h"
#include "covey/internal/session.pb.h"

namespace covey::worker {

// What is to be done for a lease: by the runtime, or else by the runner (worker/process/runner.h).
struct Action {
  enum class Kind {
    kStart,
    kTerminate,
    kKill,
    kSave,

    // The last two are for a function's trial. The first is for its process, and the second says
    // that it no longer has one.
    kAnswer,
    kEnd,
  };

  Kind kind;
  LeaseId lease;

  // For kStart.
  internal::Launch launch;
  internal::Grant grant;

  // For kSave.
  int upload = 0;
  std::string path;

  // For kAnswer.
  internal::Reply reply;

  // For kEnd.
  internal::Exit exit;
};

}  // namespace covey::worker
