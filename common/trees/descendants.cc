#include "common/trees/descendants.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

namespace covey {
namespace {

// Its state would not tell: a process shows as a zombie once its first thread has ended.
bool HasEnded(pid_t pid) {
  const Fd process(syscall(SYS_pidfd_open, pid, 0));
  if (!process.valid()) return errno == ESRCH;
  pollfd ended = {process.get(), POLLIN};
  return poll(&ended, 1, 0) > 0;
}

// 0 if the process is gone.
pid_t ParentOf(pid_t pid) {
  // "PID (NAME) STATE PARENT ...", where the name may hold anything.
  const std::string line = ReadFile(absl::StrCat("/proc/", pid, "/stat"), 4096).value_or("");
  const std::vector<std::string> fields = absl::StrSplit(line.substr(line.rfind(')') + 1), ' ');
  pid_t parent = 0;
  return fields.size() > 2 && absl::SimpleAtoi(fields[2], &parent) ? parent : 0;
}

// Descriptors of the processes in `leader`'s tree that are not in its process group.
std::vector<Fd> OpenOutsiders(pid_t leader) {
  std::vector<Fd> outsiders;
  absl::flat_hash_set<pid_t> tree = {getpid()};
  std::vector<pid_t> unseen = {leader};
  while (!unseen.empty()) {
    const pid_t pid = unseen.back();
    unseen.pop_back();
    // The parent is checked after the descriptor is opened, so it is not a stranger's.
    Fd process(getpgid(pid) == leader ? -1 : syscall(SYS_pidfd_open, pid, 0));
    if (!tree.contains(ParentOf(pid)) || !tree.insert(pid).second) continue;
    if (process.valid()) outsiders.push_back(std::move(process));
    for (const pid_t child : ChildrenOf(pid)) unseen.push_back(child);
  }
  return outsiders;
}

}  // namespace

std::vector<pid_t> ReadPids(const Fd& list) {
  lseek(list.get(), 0, SEEK_SET);
  const std::string text = ReadUpTo(list.get(), SIZE_MAX).value_or("");
  std::vector<pid_t> pids;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (pid_t pid = 0; absl::SimpleAtoi(word, &pid)) pids.push_back(pid);
  }
  return pids;
}

// The kernel lists children by the thread that forked or adopted them.
std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code error;
  for (fs::directory_iterator thread(absl::StrCat("/proc/", parent, "/task"), error);
       !error && thread != fs::directory_iterator(); thread.increment(error)) {
    const absl::StatusOr<Fd> list = OpenFile(thread->path() / "children", O_RDONLY);
    if (!list.ok()) continue;
    const std::vector<pid_t> some = ReadPids(*list);
    children.insert(children.end(), some.begin(), some.end());
  }
  return children;
}

bool HasLiveChildren(pid_t parent) {
  const std::vector<pid_t> children = ChildrenOf(parent);
  if (children.empty()) return false;
  if (!std::ranges::all_of(children, HasEnded)) return true;
  // One of them may have left an orphan since the list was read.
  return !std::ranges::all_of(ChildrenOf(parent), HasEnded);
}

void KillChild(pid_t child) {
  // An unreaped child keeps both its own number and its group's from being reused.
  if (const pid_t group = getpgid(child); group > 1 && group != getpgrp()) kill(-group, SIGKILL);
  kill(child, SIGKILL);
}

void TerminateTree(pid_t child) {
  // The tree is walked first, since the first signal breaks it up.
  const std::vector<Fd> outsiders = OpenOutsiders(child);
  for (const int signal : {SIGTERM, SIGCONT}) {
    kill(-child, signal);
    for (const Fd& process : outsiders) {
      syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
    }
  }
}

void KillDescendants() {
  do {
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
    for (const pid_t child : ChildrenOf(getpid())) KillChild(child);
  } while (waitpid(-1, nullptr, 0) > 0 || errno == EINTR);
}

}  // namespace covey
