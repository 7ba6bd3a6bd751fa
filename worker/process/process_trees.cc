#include "worker/process/process_trees.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/check.h"
#include "common/text.h"
#include "worker/process/descendants.h"

namespace covey::worker {
namespace {

using internal::Exit;

Exit FailedStart(const absl::Status& why) {
  Exit exit;
  exit.set_cause(absl::IsInvalidArgument(why) ? Exit::NOT_STARTED : Exit::NODE_FAULT);
  exit.set_error(ToUtf8(why.message()));
  return exit;
}

Exit Ended(int wait_status, bool stopped) {
  Exit exit;
  exit.set_cause(stopped ? Exit::STOPPED : Exit::FINISHED);
  if (WIFSIGNALED(wait_status)) {
    exit.set_signal(WTERMSIG(wait_status));
  } else {
    exit.set_status(WEXITSTATUS(wait_status));
  }
  return exit;
}

}  // namespace

ProcessTrees::ProcessTrees(rlimit descriptor_limit)
    : spawner_(descriptor_limit), children_(open(kOwnChildren, O_RDONLY | O_CLOEXEC)) {
  COVEY_CHECK(children_.valid());
}

void ProcessTrees::Start(uint64_t lease, const internal::StartTree& start, const Fd& output) {
  absl::StatusOr<Child> child = spawner_.Spawn(lease, start, output);
  if (!child.ok()) return Report(lease, FailedStart(child.status()));
  running_[child->pid] = lease;
  COVEY_CHECK(trees_.emplace(lease, Tree{.first = *std::move(child)}).second);
}

void ProcessTrees::Terminate(uint64_t lease) {
  Reap();  // A program that has ended already was not stopped.
  const auto found = trees_.find(lease);
  if (found == trees_.end() || found->second.stop != Stop::kNone || ending_.contains(lease)) return;
  found->second.stop = Stop::kTerminated;
  TerminateTree(found->second.first.pid);
}

void ProcessTrees::Kill(uint64_t lease) {
  Reap();
  const auto found = trees_.find(lease);
  if (found == trees_.end()) return;
  found->second.stop = Stop::kKilled;
  if (!ending_.contains(lease)) KillChild(found->second.first.pid);
}

std::vector<internal::LauncherReport> ProcessTrees::Collect() {
  Reap();
  if (!ending_.empty()) Sweep();
  return std::exchange(reports_, {});
}

void ProcessTrees::Reap() {
  int wait_status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
    const auto first = running_.extract(pid);
    if (!first) continue;
    Tree& tree = trees_.at(first.mapped());
    const absl::Status ran = spawner_.CheckRan(tree.first, wait_status);
    tree.exit = ran.ok() ? Ended(wait_status, tree.stop != Stop::kNone) : FailedStart(ran);
    ending_.insert(first.mapped());
  }
}

// Nothing is reaped meanwhile, so the list only grows as it is read, and a process that hands its
// children over and dies is still in it. Its SIGCHLD brings the next sweep.
void ProcessTrees::Sweep() {
  absl::flat_hash_set<uint64_t> inhabited;
  bool strays = false;
  for (const pid_t child : ReadChildren(children_)) {
    if (running_.contains(child)) continue;
    const std::optional<uint64_t> lease = OwnerOf(child);
    if (lease) {
      inhabited.insert(*lease);
      if (!ending_.contains(*lease) || trees_.at(*lease).stop == Stop::kTerminated) continue;
    }
    strays |= !lease;
    KillChild(child);
  }
  if (strays) return;  // They could be any tree's, so none is gone until they have died.
  absl::erase_if(ending_, [&](uint64_t lease) {
    if (inhabited.contains(lease)) return false;
    Report(lease, std::move(trees_.extract(lease).mapped().exit));
    return true;
  });
}

std::optional<uint64_t> ProcessTrees::OwnerOf(pid_t orphan) const {
  if (const auto lease = spawner_.LeaseOf(orphan); lease && trees_.contains(*lease)) return lease;
  const pid_t session = getsid(orphan);
  for (const auto& [lease, tree] : trees_) {
    if (tree.first.pid == session) return lease;
  }
  return std::nullopt;
}

void ProcessTrees::Report(uint64_t lease, Exit exit) {
  internal::LauncherReport& report = reports_.emplace_back();
  report.set_lease(lease);
  *report.mutable_exit() = std::move(exit);
}

}  // namespace covey::worker
