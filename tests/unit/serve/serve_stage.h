#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/unit/head_runtime/stage.h"

namespace covey::head {

using Names = std::vector<std::string>;

// One deployment. `options` are DeploymentOptions in text format.
internal::DeploymentSpec Version(const std::string& name, const std::string& fingerprint,
                                 const std::string& options = "", const Amounts& each = Cpus(1));

// A stage whose workers do their part in serving, with a driver on a worker of its own. Replicas go
// by their names, and load, sicken and crash when a test says so.
class ServeStage : public Stage {
 public:
  // What one worker has been told.
  struct View {
    std::map<std::string, internal::ServingOrder::Route> routes;
    internal::ServingOrder::Gateway gateway;
    std::vector<uint64_t> synced;

    // How often a route has become another.
    int changes = 0;
  };

  // The driver's worker comes after `nodes`.
  explicit ServeStage(const std::vector<Amounts>& nodes, bool is_private = false);

  // Replicas that are told to drain have requests until Drained.
  bool busy = false;

  // `reconfigure` fails for this, and no worker can listen on this.
  std::string bad_config = "none";
  int taken_port = -1;

  // These workers answer no Gateway until CatchUp.
  std::set<int> slow;
  void CatchUp();

  // `request` is a ServeRequest in text format. It gets a new `done`, which the driver waits for.
  internal::Control Request(const std::string& request);
  internal::Control Request(const std::vector<internal::DeploymentSpec>& deployments,
                            const std::string& more = "");

  // Returns the `done` of a request, which must be accepted.
  ObjectId Send(const internal::Control& request);
  ObjectId Send(const std::string& request) { return Send(Request(request)); }

  // The application is "app", unless `more`, an ApplicationSpec in text format, says otherwise.
  ObjectId Deploy(const std::vector<internal::DeploymentSpec>& deployments,
                  const std::string& more = "") {
    return Send(Request(deployments, more));
  }

  // Deploys, and loads replicas until it is done.
  void Launch(const std::vector<internal::DeploymentSpec>& deployments,
              const std::string& more = "");

  // "waiting", "done", or why it failed.
  std::string Outcome(ObjectId done) const;
  void Forget(ObjectId done);

  // `news` is merged into what its host says of it, in text format. The first makes it loaded.
  void Tell(const std::string& replica, const std::string& news = "");
  void Load(const std::string& replica) { Tell(replica); }
  void LoadAll();
  void Recover(const std::string& replica);
  void Drained(const std::string& replica) { Tell(replica, "drained: true"); }
  void Crash(const std::string& replica, const std::string& message = "it crashed");

  // The driver's worker has so many requests waiting for so long.
  void Press(const std::string& deployment, int requests, Duration duration);

  // The replicas that have a process, and those of them that have been told to drain.
  Names Running() const;
  Names Draining() const;
  LeaseId LeaseOf(const std::string& replica) const;
  const Process& ProcessOf(const std::string& replica) const;

  // Where the driver's requests go, with which those replicas' hosts must agree. "gone" if there is
  // no route.
  Names Routed(const std::string& deployment) const;
  const View& view(int node) const { return views_.at(node); }
  const std::string& Trouble(const std::string& deployment) const;
  const std::string& ConfigOf(const std::string& replica) const;

  // Of "app".
  v1::ApplicationStatus Status();
  v1::DeploymentStatus Status(const std::string& deployment);

  const Caller& driver() const { return driver_; }

 private:
  struct Hosted {
    internal::ServingNews::Replica news;
    std::string user_config;
    bool draining = false;
  };

  void OnOrder(int node, const internal::ServingOrder& order);
  void OnReplicaOrder(const internal::ServingOrder::Replica& order);
  void AnswerGateway(int node);
  void SayAgain(int node);
  void SayOf(LeaseId lease);

  Caller driver_;
  std::map<int, View> views_;
  std::map<LeaseId, Hosted> hosted_;
  std::set<ObjectId> awaited_;
};

}  // namespace covey::head
