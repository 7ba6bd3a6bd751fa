#include "common/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include <absl/strings/match.h>

namespace covey {

absl::string_view EnvironmentVariable(const char* name) {
  return absl::NullSafeStringView(std::getenv(name));
}

std::vector<std::string> OwnEnvironment(std::initializer_list<absl::string_view> without) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable; ++variable) {
    const auto matches = [&](absl::string_view start) {
      return absl::StartsWith(*variable, start);
    };
    if (std::ranges::none_of(without, matches)) variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<char*> ExecList(std::vector<std::string>& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (std::string& word : words) list.push_back(word.data());
  list.push_back(nullptr);
  return list;
}

absl::StatusOr<Pipe> MakePipe(int flags) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), flags | O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

absl::StatusOr<pid_t> Spawn(const char* program, std::vector<std::string> args,
                            SpawnOptions options) {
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
  const int error = posix_spawnp(&pid, program, &actions, &attributes, ExecList(args).data(),
                                 ExecList(options.environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::Status(absl::ErrnoToStatusCode(error), std::strerror(error));
  return pid;
}

}  // namespace covey
