#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "worker/runtime/parts.h"

namespace covey::worker {

// The user processes of a worker, drivers and executors: it checks what each says, passes it to the
// part that it concerns, and takes back all that a process had when it ends.
class Processes {
 public:
  // Jobs' ids come from `seed`.
  Processes(Parts& parts, uint64_t seed) : parts_(parts), last_job_(seed) {}

  ProcessId AddDriver();
  ProcessId AddExecutor(const internal::Job& job);

  // An error means that the message was malformed. The process is then being ended.
  absl::Status OnMessage(ProcessId id, internal::FromProcess& message);

  // Its session is over. An executor is killed, and counts until OnExit.
  void OnClosed(ProcessId id, const absl::Status& why);
  void OnExit(ProcessId id, internal::Exit exit);

  void OnAnswer(internal::FromHead::Answer& answer);

  // Tells every driver that its job is over.
  void DismissDrivers(const std::string& why);

  // Of the drivers that are here.
  std::vector<JobId> Jobs() const;

  bool empty() const { return processes_.empty(); }

 private:
  struct Profile {
    internal::Profile profile;

    // For the owner under which it was last used.
    std::shared_ptr<const TaskKind> kind;
  };

  struct Process {
    // For a driver: its job, from its hello until that ends.
    std::optional<internal::Origin> origin;
    bool is_driver = false;
    bool said_hello = false;

    // What it says from now on is ignored, other than that it lets go of things.
    bool dismissed = false;

    absl::flat_hash_map<uint32_t, Profile> profiles;

    // Of serials, by their number.
    std::vector<uint64_t> blocks;
  };

  absl::Status Handle(ProcessId id, Process& process, internal::FromProcess& message);
  absl::Status OnHello(ProcessId id, Process& process, const internal::FromProcess::Hello& hello);
  absl::Status OnSubmit(ProcessId id, Process& process, internal::Call& call);
  absl::Status OnPut(ProcessId id, internal::FromProcess::Put& put);
  absl::Status OnRequest(ProcessId id, Process& process, internal::Request& request);
  absl::Status OnProgress(ProcessId id, internal::FromProcess& message);
  absl::Status OnFinish(ProcessId id, LeaseId lease, internal::Finish& finish);
  absl::Status CheckNew(const Process& process, ObjectId id, uint32_t count) const;
  const internal::Origin& OriginOf(ProcessId id, const Process& process) const;
  void Welcome(ProcessId id, const internal::Job& job);
  void Refuse(ProcessId id, Process& process, const std::string& why);
  void EndJob(ProcessId id, Process& process);
  void LetGo(ProcessId id, Process& process);
  uint64_t NewBlock(Process& process);

  Parts& parts_;
  absl::node_hash_map<ProcessId, Process> processes_;
  std::map<JobId, ProcessId> drivers_;
  ProcessId last_process_{};
  uint64_t last_block_ = 0;
  uint64_t last_job_;
};

}  // namespace covey::worker
