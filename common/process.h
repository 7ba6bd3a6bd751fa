// This process's environment, and helper programs. Trials are started by worker/process/ instead.

#pragma once

#include <sys/types.h>

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/file.h"
#include "common/status.h"

namespace covey {

// Empty if it is not set.
absl::string_view EnvironmentVariable(const char* name);

// "NAME=VALUE" for each of this process's variables that starts with none of `without`.
std::vector<std::string> OwnEnvironment(std::initializer_list<absl::string_view> without = {});

// As exec(3) takes them, with a null at the end. It points into `words`.
std::vector<char*> ExecList(std::vector<std::string>& words);

struct Pipe {
  Fd reader;
  Fd writer;
};

// pipe2(2), with O_CLOEXEC added.
absl::StatusOr<Pipe> MakePipe(int flags = 0);

struct SpawnOptions {
  // Each is one of the child's descriptors, and the one of ours that it becomes.
  std::vector<std::pair<int, int>> descriptors;

  std::vector<std::string> environment = OwnEnvironment();

  // Out of reach of the terminal's Ctrl-C.
  bool own_session = false;
};

// Starts `program`, a path or a name on PATH, with no signal blocked. `args` begins with its name.
absl::StatusOr<pid_t> Spawn(const char* program, std::vector<std::string> args,
                            SpawnOptions options);

}  // namespace covey
