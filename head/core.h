#pragma once

#include <map>
#include <memory>
#include <string>

#include <absl/time/time.h>

#include "covey/v1/actors.pb.h"
#include "covey/v1/cluster.pb.h"
#include "covey/v1/serve.pb.h"
#include "head/autoscale/provider.h"
#include "head/cluster/cluster.h"
#include "head/cluster/effects.h"
#include "head/tune/experiment.h"

namespace covey::head {

class Controller;
class NodeAutoscaler;
class ObjectDirectory;
class Runtime;

// All of the head's decisions, with no I/O: events go in, and Flush gives the effects. The daemon
// and the simulator drive the same class. Not thread-safe.
class Core {
 public:
  // By folder.
  using Experiments = std::map<std::string, std::unique_ptr<Experiment>>;

  Core(const ClusterOptions& options, bool is_private, Instant now);
  ~Core();

  // Call before each event.
  void SetTime(Instant now, absl::Time date);

  // Takes the events of links, probes and the clock.
  Cluster& cluster() { return cluster_; }
  const Cluster& cluster() const { return cluster_; }

  // Takes the events of the blobs on the head's disk.
  ObjectDirectory& objects();

  // Call at most once, before the first Run. It takes up the launches of the previous head.
  void StartAutoscaler(AutoscalerSettings settings);

  // While it is held, as when no worker could reach the head, it decides nothing and makes no call.
  void HoldAutoscaler(bool is_held) { autoscaler_is_held_ = is_held; }

  // Call after each Flush, and make the calls only once its writes are stored.
  ProviderCalls TakeProviderCalls();

  // The provider's answers. After a start that has failed, the launch is stopped all the same.
  void OnStarted(const std::string& name, const absl::StatusOr<std::string>& handle);
  void OnStopped(const std::string& name, const absl::Status& status);
  void OnSurvey(const absl::StatusOr<Survey>& survey);

  // Runs an experiment that is new, resumed, or left running by the previous head. It is in
  // `experiments` until the Flush that stores its end.
  void Run(ExperimentKey key, ExperimentState state);

  // Call once, when all the experiments that the previous head left running have been given to Run,
  // oldest first, and before any event.
  void EndRecovery();

  // Work that is too slow for the core's thread. The shell calls `run` on another, in any order and
  // without waiting for the disk, and gives the result to OnSuggested. Call it after each Flush.
  std::vector<SearchJob> TakeSearches() { return std::exchange(tune_.searches, {}); }
  void OnSuggested(const SearchJob& job, Suggestion suggestion);

  const Experiments& experiments() const { return experiments_; }
  Experiment* Find(const std::string& folder);
  const Experiment* Find(const std::string& folder) const;

  // For a head whose workers end with it: stops every experiment, without waiting for them.
  void StopEverything();

  // Schedules, and returns all that has come of the events since the last call. Events may go on
  // arriving while the shell stores it, and then share the next commit.
  Effects Flush();

  v1::ClusterStatus Describe() const;

  // See covey.v1.Actors.
  v1::ListActorsResponse ListActors(const v1::ListActorsRequest& request) const;
  absl::Status KillActor(const v1::KillActorRequest& request);

  // See covey.v1.Serve.
  v1::ServeStatus DescribeServing() const;
  bool HasApplication(const std::string& name) const;

  // Only starts the deletion, which is over once HasApplication is false. NOT_FOUND if there is no
  // such application. Safe to repeat.
  absl::Status DeleteApplication(const std::string& name);

  void CheckInvariants() const;

 private:
  const uint64_t incarnation_;
  Effects effects_;
  Cluster cluster_;
  const std::unique_ptr<Runtime> runtime_;
  const std::unique_ptr<Controller> controller_;
  std::unique_ptr<NodeAutoscaler> autoscaler_;
  bool autoscaler_is_held_ = false;
  TuneContext tune_;
  Experiments experiments_;
};

}  // namespace covey::head
