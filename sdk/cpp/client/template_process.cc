#include "sdk/cpp/client/template_process.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "common/check.h"
#include "common/process.h"
#include "common/trees/descendants.h"
#include "common/trees/process_trees.h"

namespace covey::client {
namespace {

// Slurm sends SIGTERM to every process of a job, and a template's end would kill its forks in their
// grace period. Returns what was done with the signal before. It is blocked on this thread, so a
// fork misses none before it has put that back.
struct sigaction OutlastSigterm() {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, nullptr);
  struct sigaction nothing{};
  nothing.sa_handler = [](int /*signal*/) {};
  nothing.sa_flags = SA_RESTART;
  struct sigaction before{};
  sigaction(SIGTERM, &nothing, &before);
  return before;
}

class Forker final : public TreeStarter {
 public:
  explicit Forker(absl::FunctionRef<pid_t()> fork) : fork_(fork) {}

  absl::StatusOr<pid_t> Start(const internal::StartTree& start, std::vector<Fd> descriptors,
                              uint64_t mark) override {
    COVEY_CHECK(descriptors.size() == 3);
    const pid_t pid = fork_();
    if (pid < 0) return ErrnoError("the worker cannot make a process");
    if (pid > 0) return pid;

    sigaction(SIGTERM, &on_sigterm_, nullptr);
    LeadTree(mark);
    session_ = std::move(descriptors[0]);
    dup2(descriptors[1].get(), STDOUT_FILENO);
    dup2(descriptors[2].get(), STDERR_FILENO);
    const pid_t self = getpid();
    std::ignore = write(STDOUT_FILENO, &self, sizeof(self));
    for (const std::string& variable : start.program().env()) {
      const size_t equals = variable.find('=');
      setenv(variable.substr(0, equals).c_str(), variable.c_str() + equals + 1, 1);
    }
    return 0;
  }

  absl::Status CheckRan(pid_t /*pid*/, int /*wait_status*/) override { return absl::OkStatus(); }

  // Valid only in a fork.
  Fd TakeSession() { return std::move(session_); }

 private:
  absl::FunctionRef<pid_t()> fork_;
  const struct sigaction on_sigterm_ = OutlastSigterm();
  Fd session_;
};

}  // namespace

bool IsTemplate() {
  struct stat info{};
  return fstat(kTemplateSocket, &info) == 0 &&
         EnvironmentVariable(kTemplateVariable) == std::to_string(info.st_ino);
}

Fd ServeAsTemplate(absl::FunctionRef<pid_t()> fork) {
  unsetenv(kTemplateVariable);
  // What is buffered now would be written again by every fork.
  std::fflush(nullptr);
  for (FILE* stream : {stdout, stderr}) std::setvbuf(stream, nullptr, _IONBF, 0);

  FramedSocket worker{Fd(kTemplateSocket)};
  worker.Send(internal::LauncherReport());
  Forker forker(fork);
  ServeTrees(worker, forker);
  if (Fd session = forker.TakeSession(); session.valid()) return session;
  KillDescendants();
  _exit(0);
}

}  // namespace covey::client
