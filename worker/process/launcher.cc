#include "worker/process/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include <absl/strings/str_format.h>

#include "common/check.h"
#include "common/trees/descendants.h"
#include "common/trees/process_trees.h"
#include "worker/process/spawner.h"

namespace covey::worker {
namespace {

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

// Leaves only these two open, and /dev/null in each place that a child may fill.
void LeaveDescriptors(int socket, int lock) {
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(AT_FDCWD, "/proc/self/fd");
  COVEY_CHECK(names.ok());
  for (const std::string& name : *names) {
    if (const int fd = std::stoi(name); fd != socket && fd != lock) close(fd);
  }
  for (int fd = 0; fd <= kTemplateSocket; ++fd) COVEY_CHECK(open("/dev/null", O_RDWR) == fd);
  fcntl(kTemplateSocket, F_SETFD, FD_CLOEXEC);
}

[[noreturn]] void LauncherMain(int socket, const WorkFolder& folder, rlimit descriptor_limit,
                               uint64_t mark_offset) {
  LeaveSignals();
  setsid();
  Rename();
  std::ignore = chdir("/");

  // Either of these may be in one of the places that get /dev/null.
  const auto moved_up = [](int fd) { return fcntl(fd, F_DUPFD_CLOEXEC, kTemplateSocket + 1); };
  FramedSocket worker{Fd(moved_up(socket))};
  LeaveDescriptors(worker.fd(), moved_up(folder.lock()));

  Spawner spawner(descriptor_limit);
  ServeTrees(worker, spawner, mark_offset);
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
  COVEY_ASSIGN_OR_RETURN(SocketPair sockets, MakeSocketPair());
  const uint64_t mark_offset = NewMarkOffset();
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("cannot start the launcher");
  if (pid == 0) LauncherMain(sockets.theirs.get(), folder, descriptor_limit, mark_offset);
  return std::make_unique<Launcher>(pid, mark_offset, std::move(sockets.ours));
}

void Launcher::Reap() {
  int wait_status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &wait_status, 0)) != pid_ || wait_status != 0) {
    KillDescendants();
  }
}

}  // namespace covey::worker
