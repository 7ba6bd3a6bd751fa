// Finding and signalling the processes below this one, without ever hitting a recycled pid.

#pragma once

#include <sys/types.h>

#include <vector>

#include "common/file.h"

namespace covey {

// The list of the calling thread's children.
inline constexpr const char* kOwnChildren = "/proc/thread-self/children";

// The pids in an open file of /proc, as of now. A list of children has zombies among them.
std::vector<pid_t> ReadPids(const Fd& list);

// Those of all its threads, zombies too.
std::vector<pid_t> ChildrenOf(pid_t parent);

// Whether any thread of `parent` has a child, of its own or adopted, that has not ended.
bool HasLiveChildren(pid_t parent);

// SIGKILL to a child that has not been reaped, and to its process group. The kernel signals a group
// as a whole, so no member escapes by forking.
void KillChild(pid_t child);

// SIGTERM, once, to a child that leads a session and to all below it; then SIGCONT, so that stopped
// ones act on it.
void TerminateTree(pid_t child);

// Kills and reaps children until there is none. In a subreaper, that is every descendant. Blocks.
void KillDescendants();

}  // namespace covey
