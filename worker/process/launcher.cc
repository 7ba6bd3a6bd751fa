#include "worker/process/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include <absl/strings/str_format.h>

#include "common/check.h"
#include "common/loop.h"
#include "common/signals.h"
#include "worker/process/descendants.h"
#include "worker/process/process_trees.h"

namespace covey::worker {
namespace {

using internal::LauncherRequest;

// Blocking signals, where ignoring them would be inherited, leaves a child only its mask to clear.
void LeaveSignals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
}

// Someone who kills every process that is named like the worker must not hit the one that cleans up
// after it. The command line that others see is the memory of the original arguments.
void Rename() {
  constexpr absl::string_view kName = "trial-launcher";
  prctl(PR_SET_NAME, std::string(kName).c_str());
  const size_t size = ReadFile("/proc/self/cmdline", 1 << 20).value_or("").size();
  if (size > 0)
    absl::SNPrintF(program_invocation_name, size, "%-*s", static_cast<int>(size), kName);
}

// Leaves only these two open, and /dev/null as the standard three.
void LeaveDescriptors(int socket, int lock) {
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(AT_FDCWD, "/proc/self/fd");
  COVEY_CHECK(names.ok());
  for (const std::string& name : *names) {
    if (const int fd = std::stoi(name); fd != socket && fd != lock) close(fd);
  }
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) COVEY_CHECK(open("/dev/null", O_RDWR) == fd);
}

void Obey(const LauncherRequest& request, FramedSocket& worker, ProcessTrees& trees) {
  if (request.has_start()) trees.Start(request.lease(), request.start(), worker.TakeDescriptor());
  if (request.terminate()) trees.Terminate(request.lease());
  if (request.kill()) trees.Kill(request.lease());
}

// Returns when the worker has gone.
void ServeWorker(FramedSocket& worker, rlimit descriptor_limit) {
  // So that a burst of starts does not hold back the news of trees that have ended.
  constexpr int kRequestsPerRound = 16;

  const Fd child_ended = CatchSignals({SIGCHLD});
  ProcessTrees trees(descriptor_limit);
  LauncherRequest request;
  bool more = false;
  while (true) {
    std::array<pollfd, 2> waits = {{{worker.fd(), POLLIN}, {child_ended.get(), POLLIN}}};
    if (worker.has_unsent()) waits[0].events |= POLLOUT;
    poll(waits.data(), waits.size(), more ? 0 : -1);
    if (waits[1].revents) TakeSignal(child_ended);
    more |= waits[0].revents != 0;
    for (int i = 0; more && i < kRequestsPerRound; ++i) {
      const absl::StatusOr<bool> received = worker.Receive(request);
      if (!received.ok()) return;
      more = *received;
      if (more) Obey(request, worker, trees);
    }
    worker.Flush();
    for (const internal::LauncherReport& report : trees.Collect()) worker.Send(report);
  }
}

[[noreturn]] void LauncherMain(int socket, const WorkFolder& folder, rlimit descriptor_limit) {
  LeaveSignals();
  setsid();
  Rename();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::ignore = chdir("/");

  // A worker that was started without a standard descriptor may have either of these in its place.
  const auto moved_up = [](int fd) { return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); };
  FramedSocket worker{Fd(moved_up(socket))};
  LeaveDescriptors(worker.fd(), moved_up(folder.lock()));

  ServeWorker(worker, descriptor_limit);
  KillDescendants();
  folder.Remove();
  _exit(0);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Launcher>> Launcher::Fork(const WorkFolder& folder) {
  if (access(kOwnChildren, R_OK) != 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
    return absl::FailedPreconditionError(
        "a worker cannot follow processes on this system; it needs /proc to be mounted, and a "
        "kernel built with CONFIG_PROC_CHILDREN");
  }
  // Programs get the old limit: some that use select(2) rely on it.
  const rlimit descriptor_limit = RaiseDescriptorLimit();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot start the launcher");
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("cannot start the launcher");
  if (pid == 0) LauncherMain(theirs.get(), folder, descriptor_limit);
  return std::make_unique<Launcher>(pid, std::move(ours));
}

void Launcher::Send(const LauncherRequest& request, int output) { socket_.Send(request, output); }

void Launcher::Serve(absl::FunctionRef<void(internal::LauncherReport&)> on_report) {
  Event ready;
  const FdWatch watch(socket_.fd(), ready);
  internal::LauncherReport report;
  while (true) {
    const absl::StatusOr<bool> received = socket_.Receive(report);
    if (!received.ok()) return;
    if (*received) {
      on_report(report);
    } else {
      ready.Wait();
      socket_.Flush();
    }
  }
}

void Launcher::Dismiss() { shutdown(socket_.fd(), SHUT_WR); }

void Launcher::Reap() {
  int wait_status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &wait_status, 0)) != pid_ || wait_status != 0) {
    KillDescendants();
  }
}

}  // namespace covey::worker
