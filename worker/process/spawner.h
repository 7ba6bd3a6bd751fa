#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "common/file.h"
#include "common/status.h"
#include "covey/internal/launcher.pb.h"

namespace covey::worker {

// A program that was started.
struct Child {
  pid_t pid = 0;
  std::string file;
  std::string directory;

  // As in Program.directory.
  std::string directory_as_given;
};

// Starts programs, for the launcher: a process with one thread, no signal handlers, and /dev/null
// as its standard input.
//
// An INVALID_ARGUMENT error is the program's, and would come on any node. Others are this node's.
class Spawner {
 public:
  // Programs get this process's environment as it is now, less COVEY_TOKEN.
  explicit Spawner(rlimit descriptor_limit);

  // The program leads a session, adopts its own orphans and dies with this process.
  absl::StatusOr<Child> Spawn(uint64_t lease, const internal::StartTree& start, const Fd& output);

  // Given how the child ended: an error if it never got as far as running its program.
  absl::Status CheckRan(const Child& child, int wait_status);

  // The lease given to Spawn for this process or for its ancestor, whatever parent and session it
  // has now. No lease's number if the process has changed its user or reset its resource limits.
  std::optional<uint64_t> LeaseOf(pid_t pid) const;

 private:
  struct Plan;

  struct Failure {
    pid_t pid;
    bool entered_directory;
    int error;
  };

  std::vector<const char*> Environment(const internal::Program& program,
                                       const std::string& pwd) const;
  pid_t Fork(const Plan& plan) const;
  [[noreturn]] void Become(const Plan& plan) const;

  const rlimit descriptor_limit_;
  const uint64_t mark_offset_;
  std::vector<std::string> environment_;

  // A pipe on which children that fail write a Failure. It is read only when one has.
  Fd failures_in_;
  Fd failures_out_;
  absl::flat_hash_map<pid_t, Failure> failures_;
};

}  // namespace covey::worker
