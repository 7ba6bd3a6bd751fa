// A template is the user's own program, started by a worker so that the processes that run calls
// can be forks of it, with its libraries loaded already.

#pragma once

#include <sys/types.h>

#include <absl/functional/function_ref.h>

#include "common/file.h"

namespace covey::client {

// Whether a worker started this process as a template.
bool IsTemplate();

// Forks whenever the worker asks, and exits when the worker lets go. It returns only in a fork,
// with that process's end of its session. A fork has its own standard output and error, both
// unbuffered in C, no signal blocked, its lease's CUDA_VISIBLE_DEVICES in `environ`, and IsTemplate
// false.
//
// `fork` does what fork(2) does, and whatever else the language needs around it. Call this on the
// main thread. Other threads may exist, and forks keep the signal handlers that are set now.
Fd ServeAsTemplate(absl::FunctionRef<pid_t()> fork);

}  // namespace covey::client
