#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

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

  // What its checkpoint holds, if it has one. Here a checkpoint holds just the path that it had.
  std::string checkpoint;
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

  // Printed at even intervals, the last at its end.
  std::vector<std::string> lines;

  // With this it answers SIGTERM by printing it, and exits with 0.
  std::optional<std::string> last_words;
};

// The calls that a worker makes beside its link. Each is UNAVAILABLE while the head is down.
class HeadServices {
 public:
  virtual bool IsInReach(int node) const = 0;
  virtual Duration UploadTime() = 0;
  virtual absl::Status StoreBlob(ObjectId object, BlobId blob) = 0;
  virtual absl::Status StoreCheckpoint(LeaseId lease, int upload, const std::string& content) = 0;
  virtual absl::StatusOr<std::string> FetchCheckpoint(LeaseId lease) = 0;
  virtual absl::StatusOr<internal::ExperimentAnswer> Ask(const internal::ExperimentCall& call) = 0;

 protected:
  ~HeadServices() = default;
};

// A real worker core, over processes that follow scripts.
class SimWorker {
 public:
  using Program = std::function<Script(const Started&)>;

  // The last three are as in SimWorld.
  SimWorker(int index, const internal::NodeInfo& node, Program program, HeadServices& head,
            SimPrograms& programs, Instant now, std::function<bool(NodeId, BlobId)> has_blob);

  // Carries out the core's actions, and whatever is due by `now`. False if no user process had
  // anything to do.
  bool Run(Instant now);
  Instant NextEvent() const;

  // As in SimCluster.
  void KillProcess(size_t n);
  void PauseProcess(size_t n, Instant now, Duration duration);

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
    Instant start;
    size_t lines_printed = 0;

    // The signal was not its worker's.
    bool was_killed = false;

    Instant NextLine() const;
  };

  // False if there were no actions.
  bool Perform();
  void Prepare(LeaseId lease, const internal::Launch& launch);
  void Start(LeaseId lease, const internal::Launch& launch, const std::string& checkpoint);
  void Signal(LeaseId lease, bool kill);
  void Save(LeaseId lease, int upload, const std::string& path);
  void RunProcesses();
  void End(LeaseId lease);
  void OnTreeGone(LeaseId lease, const internal::Exit& exit);

  // `call` is made after a while and `longer`, and again until it returns true.
  void CallHead(std::function<bool()> call, Duration longer = {});
  bool MakeCalls();

  int index_;
  internal::NodeInfo node_;
  Program program_;
  HeadServices& head_;
  Instant now_;
  worker::Core core_;
  SimWorld world_;
  std::map<LeaseId, Process> processes_;
  std::multimap<Instant, std::function<bool()>> calls_;

  // Leases that wait for their directory or checkpoint, and those that wait for their last to be
  // packed.
  std::set<LeaseId> preparing_;
  std::map<LeaseId, internal::Exit> ending_;
};

}  // namespace covey::sim
