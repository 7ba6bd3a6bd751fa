#pragma once

#include <optional>
#include <string>

#include "head/runtime/groups.h"

namespace covey::head {

// Tasks or an actor: a claim with a Shape, which may be in a placement group.
class Occupant : public Claim {
 public:
  // Its group has been placed, has given up its bundles or has been removed.
  void OnGroupChanged();

  // Claim.
  std::string WaitReason() const override;
  std::optional<Starved> Starves(const DeadlockDetector::Leases& stuck) const override;

 protected:
  // Both must outlive this.
  Occupant(RuntimeContext& context, const Groups& groups) : Claim(context), groups_(groups) {}

  // Enters the ownership tree, or says why its shape can never be placed. `from` asked for it.
  std::optional<internal::Failure> Occupy(const Parent& parent, OwnerName name,
                                          const internal::Shape& shape, Tenure tenure, NodeId from);
  void Leave() override;

  bool AwaitsGroup() const { return group_ && !group_->placed(); }

  // Its leases are being killed. Both take a whole sentence.
  virtual void OnGroupDisbanded(const std::string& /*why*/) {}
  virtual void OnGroupRemoved(const std::string& why) = 0;

 private:
  std::optional<internal::Failure> AimAtGroup(const internal::Shape::InGroup& in_group,
                                              Request& request) const;

  const Groups& groups_;
  Group* group_ = nullptr;
};

}  // namespace covey::head
