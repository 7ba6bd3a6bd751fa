// This process's environment, and helper programs. Trials are started by worker/process/ instead.

#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/file.h"
#include "common/status.h"

namespace covey {

// Empty if it is not set.
absl::string_view EnvironmentVariable(const char* name);

struct Pipe {
  Fd reader;
  Fd writer;
};

// pipe2(2), with O_CLOEXEC added.
absl::StatusOr<Pipe> MakePipe(int flags = 0);

struct SpawnOptions {
  // Each is one of the child's descriptors, and the one of ours that it becomes.
  std::vector<std::pair<int, int>> descriptors;

  char* const* environment = environ;

  // Out of reach of the terminal's Ctrl-C.
  bool own_session = false;
};

// Starts `program`, a path or a name on PATH, with no signal blocked. `args` begins with its name.
absl::StatusOr<pid_t> Spawn(const char* program, std::vector<std::string> args,
                            const SpawnOptions& options);

}  // namespace covey
