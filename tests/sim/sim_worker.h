#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "tests/sim/sim_world.h"
#include "worker/core/core.h"

namespace covey::sim {

// A process that a worker has been asked to start.
struct Started {
  int node = 0;
  std::string experiment;
  int64_t trial = 0;
  int attempt = 0;

  // The last argument, which in these tests is the value of the parameter x.
  std::string x;

  std::map<std::string, std::string> env;
};

// What that process does.
struct Script {
  // Printed at its start, and just before it ends by itself.
  std::string first_output;
  std::string last_output;

  Duration runs_for = std::chrono::seconds(1);
  int status = 0;
  bool ignores_sigterm = false;

  // How long its last descendant outlives SIGKILL.
  Duration takes_to_die{};

  // The node fails to start it.
  std::optional<std::string> node_fault;
};

// A real worker core, over processes that follow scripts.
class SimWorker {
 public:
  using Program = std::function<Script(const Started&)>;

  // The last three are as in SimWorld.
  SimWorker(int index, const internal::NodeInfo& node, Program program, SimPrograms& programs,
            Instant now, std::function<bool(NodeId, BlobId)> has_blob);

  // Carries out the core's actions, and whatever is due by `now`. False if no user process had
  // anything to do.
  bool Run(Instant now);
  Instant NextEvent() const;

  worker::Core& core() { return core_; }
  SimWorld& world() { return world_; }
  const SimWorld& world() const { return world_; }
  const internal::NodeInfo& node() const { return node_; }
  size_t processes() const { return processes_.size() + world_.processes(); }

 private:
  struct Process {
    Script script;
    Instant end;
    int signal = 0;
  };

  void Start(LeaseId lease, const internal::Program& program, Instant now);
  void End(LeaseId lease, Instant now);

  int index_;
  internal::NodeInfo node_;
  Program program_;
  worker::Core core_;
  SimWorld world_;
  std::map<LeaseId, Process> processes_;
};

}  // namespace covey::sim
