#pragma once

#include <optional>
#include <string>
#include <vector>

#include "head/serve/answers.h"
#include "head/serve/rollout.h"

namespace covey::head {

// Deployments that are rolled out and deleted together.
class Application {
 public:
  // What all applications share. Each must outlive them.
  struct Parts {
    ServeContext& context;
    Plans& plans;
    Gateway& gateway;
    Answers& answers;
  };

  // The plans that the record names must be there.
  Application(const Parts& parts, internal::ApplicationRecord record);

  // Both supersede any rollout. `spec` must have been through Admit.
  void Deploy(const internal::Origin& origin, const internal::ApplicationSpec& spec);
  void Delete();

  // Does all that is due, tells the workers, and stores what has changed. False once it has been
  // deleted and its replicas are gone: then nothing of it is left, and it must be destroyed.
  bool Step();

  Deployment* Find(const std::string& deployment);
  void OnNodeLost(NodeId node);

  const std::string& name() const { return record_.name(); }
  const Deployments& deployments() const { return deployments_; }
  bool deleting() const { return record_.deleting(); }

  // Whether it has this route prefix, or will once its rollout is over.
  bool Claims(const std::string& route_prefix) const;

  v1::ApplicationStatus Describe() const;
  void CheckInvariants() const;

 private:
  Deployment& Add(const internal::DeploymentRecord& record);

  // As workers have it. A first version is routed to from the start.
  const internal::Entrance& entrance() const;

  void AdvanceRollout();
  void FailRollout(const Rollout::Finding& finding);
  void Supersede(const std::string& by);
  void CloseDropped();
  void ForgetEmpty();
  void Publish();
  void Store();

  Parts parts_;
  const OwnerId owner_;

  // But for its rollout and its deployments.
  internal::ApplicationRecord record_;
  Deployments deployments_;
  std::optional<Rollout> rollout_;
  std::string wait_reason_;

  // Its record, as it was last stored.
  std::string stored_;
};

}  // namespace covey::head
