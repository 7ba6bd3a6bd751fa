#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "common/file.h"
#include "common/status.h"
#include "common/trees/process_trees.h"

namespace covey::worker {

// These name folders of a command's own attempt.
inline constexpr const char* kMetricsVariable = "COVEY_METRICS";
inline constexpr const char* kCheckpointVariable = "COVEY_CHECKPOINT";

// A program that was started.
struct Child {
  std::string file;
  std::string directory;

  // As in Program.directory.
  std::string directory_as_given;
};

// Starts programs, for the launcher: a process with one thread, and with /dev/null as its standard
// input and as its kTemplateSocket.
class Spawner final : public TreeStarter {
 public:
  // Programs get this process's environment as it is now, less COVEY_TOKEN and those two, which a
  // worker has if a trial started it.
  explicit Spawner(rlimit descriptor_limit);

  absl::StatusOr<pid_t> Start(const internal::StartTree& start, std::vector<Fd> descriptors,
                              uint64_t mark) override;
  absl::Status CheckRan(pid_t pid, int wait_status) override;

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
  const std::string oom_score_;
  std::vector<std::string> environment_;
  absl::flat_hash_map<pid_t, Child> children_;

  // A pipe on which children that fail write a Failure. It is read only when one has.
  Fd failures_in_;
  Fd failures_out_;
  absl::flat_hash_map<pid_t, Failure> failures_;
};

}  // namespace covey::worker
