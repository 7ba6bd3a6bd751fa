#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/console.h"
#include "cli/commands/parse.h"

namespace covey::cli {
namespace {

void ResetInheritance() {
  // A reader that goes away ends a command quietly, and children can be waited for.
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGCHLD, SIG_DFL);
  // A standard descriptor that is closed would be taken by the first pipe or socket.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

absl::StatusOr<int> Execute(std::vector<std::string> words) {
  COVEY_ASSIGN_OR_RETURN(const Invocation invocation, ParseCommandLine(std::move(words)));
  Print(invocation.answer);
  absl::StatusOr<int> result =
      invocation.command ? invocation.command(invocation.options) : kExitDone;
  COVEY_RETURN_IF_ERROR(FlushResults());
  return result;
}

int Report(const absl::Status& error) {
  Say(absl::StrCat("covey: ", error.message()));
  return absl::IsInvalidArgument(error) || absl::IsNotFound(error) ? kExitBadUsage : kExitFailed;
}

}  // namespace
}  // namespace covey::cli

int main(int argc, char** argv) {
  covey::cli::ResetInheritance();
  const absl::StatusOr<int> result = covey::cli::Execute({argv + 1, argv + argc});
  // gRPC's threads still run, so static destructors would be unsafe as well as slow.
  std::_Exit(result.ok() ? *result : covey::cli::Report(result.status()));
}
