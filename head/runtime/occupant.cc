#include "head/runtime/occupant.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::head {

using internal::Failure;

std::optional<Failure> Occupant::Occupy(const Parent& parent, OwnerName name,
                                        const internal::Shape& shape, Tenure tenure, NodeId from) {
  absl::StatusOr<Resources> amounts = CheckAmounts(shape.amounts());
  if (!amounts.ok()) {
    return MakeFailure(Failure::INVALID, WithContext(amounts.status(), Title()).message());
  }
  Request request = {.amounts = *std::move(amounts), .tenure = tenure};
  request.scope.needs_cpu_node = shape.needs_cpu_node() && !shape.has_in_group();
  if (shape.has_in_group()) {
    if (std::optional<Failure> failure = AimAtGroup(shape.in_group(), request)) return failure;
    group_ = groups_.Find(ObjectId::Of(shape.in_group().group()));
  } else if (shape.has_on_node()) {
    request.scope.node = NodeId{shape.on_node().node()};
    request.scope.soft = shape.on_node().soft();
  } else if (shape.spread()) {
    request.strategy = Request::Strategy::kSpread;
  } else {
    request.near = from;
  }
  if (!group_ && !request.amounts.entries().empty()) request.scope.reserve = parent.reserve;
  Enter(parent, std::move(name), std::move(request));
  if (group_) group_->Add(*this);
  return std::nullopt;
}

std::optional<Failure> Occupant::AimAtGroup(const internal::Shape::InGroup& in_group,
                                            Request& request) const {
  const Group* group = groups_.Find(ObjectId::Of(in_group.group()));
  if (!group || group->removed()) {
    return MakeFailure(Failure::GROUP_REMOVED,
                       absl::StrCat(Title(), " cannot start: ",
                                    group ? group->fate() : "its placement group was removed"));
  }
  const auto unschedulable = [&](const auto&... why) {
    return MakeFailure(request.tenure == Tenure::kLasting ? Failure::ACTOR_UNSCHEDULABLE
                                                          : Failure::TASK_UNSCHEDULABLE,
                       absl::StrCat(Title(), why...));
  };
  const std::vector<Resources>& bundles = group->bundles();
  const int index = in_group.bundle();
  if (index < -1 || index >= std::ssize(bundles)) {
    return unschedulable(" asks for bundle ", index, ", but ", group->Title(), " has ",
                         Plural(std::ssize(bundles), "bundle"), ", numbered from 0");
  }
  const auto fits = [&](const Resources& bundle) { return bundle.Covers(request.amounts); };
  if (index >= 0 ? !fits(bundles[index]) : std::ranges::none_of(bundles, fits)) {
    const int shown = std::max(index, 0);
    return unschedulable(" needs ", FormatResources(request.amounts.ToMap()), ", which ",
                         index >= 0 ? "does not fit its bundle" : "fits no bundle", " of ",
                         group->Title(), ": bundle ", shown, " has ",
                         FormatResources(bundles[shown].ToMap()),
                         ". Ask for less, or make the bundle larger");
  }
  request.scope.group = group->owner();
  request.scope.bundle = index;
  return std::nullopt;
}

void Occupant::Leave() {
  if (group_) std::exchange(group_, nullptr)->Drop(*this);
  Claim::Leave();
}

void Occupant::OnGroupChanged() {
  const Group& group = *group_;
  if (group.removed()) group_ = nullptr;
  context().cluster.Reconsider(owner());
  // If its owner has ended too, that is the better thing to tell.
  if (group.placed() || !context().cluster.tree().IsAlive(owner())) return;
  group.removed() ? OnGroupRemoved(group.fate()) : OnGroupDisbanded(group.fate());
}

std::string Occupant::WaitReason() const {
  if (!AwaitsGroup()) return Claim::WaitReason();
  return absl::StrCat(Title(), " waits for its placement group: ", group_->WaitReason());
}

std::optional<Starved> Occupant::Starves(const DeadlockDetector::Leases& stuck) const {
  return AwaitsGroup() ? group_->Starves(stuck) : Claim::Starves(stuck);
}

}  // namespace covey::head
