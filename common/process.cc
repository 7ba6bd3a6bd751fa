#include "common/process.h"

#include <fcntl.h>
#include <spawn.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

namespace covey {

absl::string_view EnvironmentVariable(const char* name) {
  return absl::NullSafeStringView(std::getenv(name));
}

absl::StatusOr<Pipe> MakePipe(int flags) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), flags | O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

absl::StatusOr<pid_t> Spawn(const char* program, std::vector<std::string> args,
                            const SpawnOptions& options) {
  std::vector<char*> argv;
  argv.reserve(args.size() + 1);
  for (std::string& arg : args) argv.push_back(arg.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [theirs, ours] : options.descriptors) {
    posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  // A daemon ignores it, and a child's pipelines count on it.
  sigset_t broken_pipe = none;
  sigaddset(&broken_pipe, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &broken_pipe);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                            (options.own_session ? POSIX_SPAWN_SETSID : 0));

  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, program, &actions, &attributes, argv.data(), options.environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::Status(absl::ErrnoToStatusCode(error), std::strerror(error));
  return pid;
}

}  // namespace covey
