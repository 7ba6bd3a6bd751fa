#include "common/exit.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include <absl/strings/str_cat.h>

namespace covey {
namespace {

std::string SignalName(int number) {
  const char* name = sigabbrev_np(number);
  return name ? absl::StrCat("SIG", name) : absl::StrCat("signal ", number);
}

}  // namespace

internal::Exit ExitOf(int wait_status) {
  internal::Exit exit;
  if (WIFSIGNALED(wait_status)) {
    exit.set_signal(WTERMSIG(wait_status));
  } else {
    exit.set_status(WEXITSTATUS(wait_status));
  }
  return exit;
}

std::string DescribeExit(const internal::Exit& exit) {
  if (exit.signal() != 0) return absl::StrCat("was killed by ", SignalName(exit.signal()));
  // A shell has statuses of its own for what it could not run, and for a child that was killed.
  std::string meaning;
  if (exit.status() == 126) meaning = " (a program could not be run)";
  if (exit.status() == 127) meaning = " (a program was not found)";
  if (const int number = exit.status() - 128; number > 0 && number < SIGSYS) {
    meaning = absl::StrCat(" (as after ", SignalName(number), ")");
  }
  return absl::StrCat("exited with status ", exit.status(), meaning);
}

}  // namespace covey
