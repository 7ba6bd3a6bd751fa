#include "common/trees/process_trees.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <optional>
#include <random>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/check.h"
#include "common/exit.h"
#include "common/text.h"
#include "common/trees/descendants.h"

namespace covey {
namespace {

using internal::Exit;
using internal::LauncherRequest;

// Every process of a tree carries a mark, as the value of this limit. Linux has not enforced the
// limit since 2.4, yet keeps it through fork, exec and setsid, and lets us read it.
constexpr auto kMarkLimit = RLIMIT_LOCKS;

// ThreadSanitizer puts off signal handlers, and can go to sleep in poll with one still to run.
#ifdef __SANITIZE_THREAD__
constexpr int kLongestPollMs = 100;
#else
constexpr int kLongestPollMs = -1;
#endif

Exit Ended(int wait_status, bool stopped) {
  Exit exit = ExitOf(wait_status);
  exit.set_cause(stopped ? Exit::STOPPED : Exit::FINISHED);
  return exit;
}

// Makes a descriptor readable when a child ends. A signalfd would lose the signal to any thread
// that does not block it, and a template's libraries start such threads.
class ChildAlarm {
 public:
  ChildAlarm() {
    COVEY_CHECK(rung_.valid());
    target_ = rung_.get();
    struct sigaction ring{};
    ring.sa_handler = Ring;
    ring.sa_flags = SA_RESTART | SA_NOCLDSTOP;
    sigaction(SIGCHLD, &ring, &before_);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    pthread_sigmask(SIG_UNBLOCK, &child, nullptr);
  }

  ~ChildAlarm() { sigaction(SIGCHLD, &before_, nullptr); }

  int fd() const { return rung_.get(); }

  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }

 private:
  static void Ring(int /*signal*/) {
    const int error = errno;
    eventfd_write(target_, 1);
    errno = error;
  }

  static inline std::atomic<int> target_;
  const Fd rung_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  struct sigaction before_{};
};

// While a tree's first process lives, it adopts the tree's orphans. Once it has ended they come to
// this process, as do theirs in turn, so a tree is gone when this process has no child of it.
class ProcessTrees {
 public:
  ProcessTrees(FramedSocket& worker, TreeStarter& starter, uint64_t mark_offset)
      : worker_(worker), starter_(starter), mark_offset_(mark_offset) {
    COVEY_CHECK(children_.valid() && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  }

  // False in a new child.
  bool Obey(const LauncherRequest& request) {
    if (request.descriptor_only() || request.has_start()) {
      descriptors_.push_back(worker_.TakeDescriptor());
    }
    if (request.terminate()) Terminate(request.tree());
    if (request.kill()) Kill(request.tree());
    return !request.has_start() || Start(request.tree(), request.start());
  }

  // Reaps children, kills orphans and reports the trees that are gone. Call it when a child has
  // ended, and after Obey.
  void Collect() {
    while (Reap(-1)) continue;
    if (!ending_.empty()) Sweep();
  }

 private:
  enum class Stop { kNone, kTerminated, kKilled };

  struct Tree {
    pid_t first;
    Stop stop = Stop::kNone;
  };

  bool Start(uint64_t number, const internal::StartTree& start) {
    std::vector<Fd> descriptors = std::exchange(descriptors_, {});
    const absl::StatusOr<pid_t> pid =
        std::ranges::all_of(descriptors, &Fd::valid)
            ? starter_.Start(start, std::move(descriptors), number + mark_offset_)
            : absl::ResourceExhaustedError("the worker has too many open files");
    if (!pid.ok()) {
      Report(number, FailedStart(pid.status()));
      return true;
    }
    if (*pid == 0) return false;
    running_[*pid] = number;
    COVEY_CHECK(trees_.emplace(number, Tree{*pid}).second);
    return true;
  }

  // The orphans of a terminated tree are spared until Kill.
  void Terminate(uint64_t number) {
    const auto found = trees_.find(number);
    if (found == trees_.end() || found->second.stop != Stop::kNone || !StillRuns(number)) return;
    found->second.stop = Stop::kTerminated;
    TerminateTree(found->second.first);
  }

  void Kill(uint64_t number) {
    const auto found = trees_.find(number);
    if (found == trees_.end()) return;
    if (StillRuns(number)) KillChild(found->second.first);
    found->second.stop = Stop::kKilled;
  }

  // A program that has ended already was not stopped.
  bool StillRuns(uint64_t number) {
    return !ending_.contains(number) && !Reap(trees_.at(number).first);
  }

  // Reaps that child, or any for -1. False if none has ended.
  bool Reap(pid_t which) {
    int wait_status = 0;
    const pid_t pid = waitpid(which, &wait_status, WNOHANG);
    if (const auto first = running_.extract(pid)) {
      const bool stopped = trees_.at(first.mapped()).stop != Stop::kNone;
      const absl::Status ran = starter_.CheckRan(pid, wait_status);
      ending_[first.mapped()] = ran.ok() ? Ended(wait_status, stopped) : FailedStart(ran);
    }
    return pid > 0;
  }

  // Nothing is reaped meanwhile, so the list only grows as it is read, and a process that hands its
  // children over and dies is still in it. Its SIGCHLD brings the next sweep.
  void Sweep() {
    absl::flat_hash_set<uint64_t> inhabited;
    bool strays = false;
    for (const pid_t child : ReadPids(children_)) {
      // A template's libraries may have started helpers, which are no fork's.
      if (running_.contains(child) || (own_mark_ && MarkOf(child) == own_mark_)) continue;
      const std::optional<uint64_t> number = OwnerOf(child);
      if (number) {
        inhabited.insert(*number);
        if (!ending_.contains(*number) || trees_.at(*number).stop == Stop::kTerminated) continue;
      }
      strays |= !number;
      KillChild(child);
    }
    if (strays) return;  // They could be any tree's, so none is gone until they have died.
    absl::erase_if(ending_, [&](const auto& entry) {
      if (inhabited.contains(entry.first)) return false;
      trees_.erase(entry.first);
      Report(entry.first, entry.second);
      return true;
    });
  }

  std::optional<uint64_t> OwnerOf(pid_t orphan) const {
    if (const auto mark = MarkOf(orphan); mark && trees_.contains(*mark - mark_offset_)) {
      return *mark - mark_offset_;
    }
    const pid_t session = getsid(orphan);
    for (const auto& [number, tree] : trees_) {
      if (tree.first == session) return number;
    }
    return std::nullopt;
  }

  void Report(uint64_t number, const Exit& exit) {
    internal::LauncherReport report;
    report.set_tree(number);
    *report.mutable_exit() = exit;
    worker_.Send(report);
  }

  FramedSocket& worker_;
  TreeStarter& starter_;
  const Fd children_{open(kOwnChildren, O_RDONLY | O_CLOEXEC)};
  const std::optional<uint64_t> own_mark_ = MarkOf(getpid());
  const uint64_t mark_offset_;

  // For the next start.
  std::vector<Fd> descriptors_;

  absl::flat_hash_map<uint64_t, Tree> trees_;

  // Each tree is in one of these: by its first process, or with how that ended.
  absl::flat_hash_map<pid_t, uint64_t> running_;
  absl::flat_hash_map<uint64_t, Exit> ending_;
};

}  // namespace

std::optional<uint64_t> MarkOf(pid_t pid) {
  rlimit mark{};
  if (prlimit(pid, kMarkLimit, nullptr, &mark) != 0 || mark.rlim_cur == RLIM_INFINITY) return {};
  return mark.rlim_cur;
}

uint64_t NewMarkOffset() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

void LeadTree(uint64_t mark) {
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit limit = {mark, RLIM_INFINITY};
  setrlimit(kMarkLimit, &limit);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void ServeTrees(FramedSocket& worker, TreeStarter& starter, uint64_t mark_offset) {
  // So that a burst of starts does not hold back the news of trees that have ended.
  constexpr int kRequestsPerRound = 16;

  const ChildAlarm alarm;
  ProcessTrees trees(worker, starter, mark_offset);
  LauncherRequest request;
  bool more = false;
  while (true) {
    std::array<pollfd, 2> waits = {{{worker.fd(), POLLIN}, {alarm.fd(), POLLIN}}};
    if (worker.has_unsent()) waits[0].events |= POLLOUT;
    poll(waits.data(), waits.size(), more ? 0 : kLongestPollMs);
    more |= waits[0].revents != 0;
    for (int i = 0; more && i < kRequestsPerRound; ++i) {
      const absl::StatusOr<bool> received = worker.Receive(request);
      if (!received.ok()) return;
      more = *received;
      if (more && !trees.Obey(request)) return;
    }
    worker.Flush();
    alarm.Clear();
    trees.Collect();
  }
}

Exit FailedStart(const absl::Status& why) {
  Exit exit;
  exit.set_cause(absl::IsInvalidArgument(why) ? Exit::NOT_STARTED : Exit::NODE_FAULT);
  exit.set_error(ToUtf8(why.message()));
  return exit;
}

}  // namespace covey
