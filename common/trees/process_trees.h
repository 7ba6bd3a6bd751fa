// Starting process trees at a worker's request, and telling it when each is wholly gone. The
// launcher does this for programs, and a template for its forks. See launcher.proto.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "common/framing.h"
#include "common/status.h"
#include "covey/internal/launcher.pb.h"

namespace covey {

// A template has its socket as this descriptor, and that socket's inode number in this variable.
// So a process that has inherited only the variable does not take itself for one.
inline constexpr int kTemplateSocket = 3;
inline constexpr const char* kTemplateVariable = "COVEY_TEMPLATE";

// A way to make the first process of a tree. An INVALID_ARGUMENT error is the program's, and would
// come on any node. Others are this node's.
class TreeStarter {
 public:
  // Makes a child, which calls LeadTree(mark). As fork(2) does, it may also return 0 in that child.
  virtual absl::StatusOr<pid_t> Start(const internal::StartTree& start, std::vector<Fd> descriptors,
                                      uint64_t mark) = 0;

  // Called once for each child, with how it ended. An error if it never got as far as running.
  virtual absl::Status CheckRan(pid_t pid, int wait_status) = 0;

 protected:
  ~TreeStarter() = default;
};

// Every process of a tree carries a mark: the tree's number plus an offset, which is random so that
// the marks of whatever runs trees inside one of ours are not taken for ours.
uint64_t NewMarkOffset();

// Nothing if the process has changed its user or reset its resource limits.
std::optional<uint64_t> MarkOf(pid_t pid);

// From now on this process leads a session, adopts its own orphans, dies with its parent and has no
// signal blocked. Safe after vfork.
void LeadTree(uint64_t mark);

// Carries out requests until the worker hangs up, and leaves the trees that still run to the
// caller. It also returns in a child for which `starter` returned 0, having closed what it opened.
//
// Call it on the main thread. Until it returns, it handles SIGCHLD and reaps every child.
void ServeTrees(FramedSocket& worker, TreeStarter& starter, uint64_t mark_offset = NewMarkOffset());

// For a tree that could not be started, with an error as from a TreeStarter.
internal::Exit FailedStart(const absl::Status& why);

}  // namespace covey
