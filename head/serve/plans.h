#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "head/serve/context.h"

namespace covey::head {

// One deployment, as one request gave it. It holds the objects from which replicas are made, and
// has the head of a standing cluster store them, since any worker may go.
class Plan {
 public:
  // `context` must outlive this.
  Plan(ServeContext& context, internal::PlanRecord record);

  ObjectId id() const { return ObjectId::Of(record_.id()); }
  const internal::PlanRecord& record() const { return record_; }
  const internal::DeploymentSpec& spec() const { return record_.spec(); }
  const v1::DeploymentOptions& options() const { return spec().options(); }

  // Whether its replicas will do for `other`.
  bool Matches(const internal::DeploymentSpec& other) const;

  // Sees whether its objects are still there.
  void Safeguard();

  // It no longer depends on any worker, or is on a private cluster.
  bool secured() const;

  // Why the head could not store its objects.
  std::optional<std::string> FindFailure() const;

  // Why no replica can be made from it any more. Empty if one can.
  const std::string& loss() const { return loss_; }

 private:
  ServeContext& context_;
  const internal::PlanRecord record_;
  std::string loss_;

  // Whether all that a replica cannot start without has a value.
  bool present_ = false;
};

// The plans, each for as long as something else refers to it.
class Plans {
 public:
  // `context` must outlive this.
  explicit Plans(ServeContext& context) : context_(context) {}

  // Gives it an id, and stores it.
  std::shared_ptr<const Plan> Add(internal::PlanRecord record);
  void Restore(internal::PlanRecord record);
  std::shared_ptr<const Plan> Find(const internal::Id& id) const;

  void Safeguard();

  // Lets go of the plans that nothing refers to, and of their objects.
  void Sweep();

 private:
  ServeContext& context_;
  std::map<ObjectId, std::shared_ptr<Plan>> plans_;
};

}  // namespace covey::head
