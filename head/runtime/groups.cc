#include "head/runtime/groups.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/limits.h"
#include "common/text.h"
#include "head/runtime/occupant.h"

namespace covey::head {
namespace {

using internal::Failure;

constexpr size_t kMostResources = 100;
constexpr size_t kRemovedGroupsListed = 100;

absl::StatusOr<Request> ToRequest(const internal::GroupSpec& spec) {
  if (spec.bundles().empty() || spec.bundles_size() > kMostBundles) {
    return absl::InvalidArgumentError(absl::StrCat("a placement group has 1 to ", kMostBundles,
                                                   " bundles, not ", spec.bundles_size()));
  }
  Request request = {.tenure = Tenure::kLasting};
  switch (spec.strategy()) {
    case internal::GroupSpec::PACK:
      break;
    case internal::GroupSpec::SPREAD:
      request.strategy = Request::Strategy::kSpread;
      break;
    case internal::GroupSpec::STRICT_PACK:
      request.strategy = Request::Strategy::kStrictPack;
      break;
    case internal::GroupSpec::STRICT_SPREAD:
      request.strategy = Request::Strategy::kStrictSpread;
      break;
    default:
      return absl::InvalidArgumentError("the placement group's strategy is unknown");
  }
  for (const internal::Amounts& amounts : spec.bundles()) {
    const std::string bundle = absl::StrCat("bundle ", request.bundles.size());
    absl::StatusOr<Resources> resources = CheckAmounts(amounts);
    if (!resources.ok()) return WithContext(resources.status(), bundle);
    if (resources->entries().empty())
      return absl::InvalidArgumentError(bundle + " asks for nothing");
    request.amounts += *resources;
    if (request.amounts.entries().size() > kMostResources) {
      return absl::InvalidArgumentError(
          absl::StrCat("the bundles name over ", kMostResources, " resources"));
    }
    request.bundles.push_back(*std::move(resources));
  }
  return request;
}

}  // namespace

Group::Group(RuntimeContext& context, internal::GroupRecord record, std::deque<ObjectId>& removed)
    : Claim(context), record_(std::move(record)), removed_ids_(removed) {}

void Group::Start(const Parent& parent, Request request) {
  bundles_ = request.bundles;
  Enter(parent, {"group", spec().name(), id().Hex()}, std::move(request));
  if (record_.was_placed()) MakeReady();
  for (const internal::LeaseRecord& bundle : record_.bundles()) {
    if (!context().cluster.Restore(owner(), LeaseId{bundle.lease()}, ToAllocation(bundle),
                                   {owner()})) {
      break;
    }
    ++leases_;
  }
  if (leases_ < record_.bundles_size()) {
    record_.mutable_bundles()->DeleteSubrange(leases_, record_.bundles_size() - leases_);
    Disband("one of its nodes left the cluster");
  }
  Store();
}

std::string Group::Title() const {
  return "placement group " + (spec().name().empty() ? id().Hex() : JsonQuote(spec().name()));
}

std::string Group::WaitReason() const {
  if (removed_ || placed() || leases_ == 0) return Claim::WaitReason();
  return fate_ + "; it is placed again once what ran in it is gone";
}

Tenant::Work Group::OnGranted(LeaseId lease, const Allocation& allocation,
                              const std::string& /*node*/) {
  ++leases_;
  *record_.add_bundles() = ToRecord(lease, allocation);
  if (placed()) {
    record_.set_was_placed(true);
    MakeReady();
    Store();
    TellOccupants();
  }
  return {owner()};
}

void Group::OnLost(LeaseId /*lease*/, const std::string& why) {
  --leases_;
  if (placed()) {
    Disband(why);
    Store();
  }
  FinishIfEmpty();
}

// A part of a gang is of no use, and two groups that each kept a part could wait for each other.
void Group::Disband(const std::string& why) {
  fate_ = absl::StrCat(Title(), " gave up its bundles when ", why);
  for (const internal::LeaseRecord& bundle : record_.bundles()) {
    const LeaseId lease{bundle.lease()};
    if (context().cluster.table().FindLease(lease)) context().cluster.Stop(lease, true);
  }
  record_.clear_bundles();
  TellOccupants();
}

void Group::Remove(const std::string& how) {
  End(Failure::GROUP_REMOVED, absl::StrCat(Title(), " ", how));
}

void Group::GiveUp(const std::string& message) { End(Failure::TASK_UNSCHEDULABLE, message); }

void Group::End(Failure::Kind kind, std::string message) {
  if (std::exchange(removed_, true)) return;
  fate_ = std::move(message);
  record_.clear_bundles();
  context().objects.Make(id(), FailedValue(kind, fate_));
  context().rows.Erase(Rows::Kind::kGroup, id().Hex());
  context().cluster.EndOwner(owner(), true);
  TellOccupants();
  occupants_.clear();
  FinishIfEmpty();
}

void Group::FinishIfEmpty() {
  if (!removed_ || leases_ > 0) return;
  Leave();
  removed_ids_.push_back(id());
}

void Group::MakeReady() {
  internal::Value ready;
  ready.set_data(spec().ready());
  context().objects.Make(id(), std::move(ready));
}

void Group::Add(Occupant& occupant) { occupants_.emplace(occupant.owner(), &occupant); }

void Group::Drop(const Occupant& occupant) { occupants_.erase(occupant.owner()); }

void Group::TellOccupants() {
  // They may drop out meanwhile.
  const absl::btree_map<OwnerId, Occupant*> occupants = occupants_;
  for (const auto& [place, occupant] : occupants) occupant->OnGroupChanged();
}

void Group::Store() {
  context().rows.Put(Rows::Kind::kGroup, id().Hex(),
                     [&](internal::RuntimeRecord& row) { *row.mutable_group() = record_; });
}

internal::GroupState Group::Describe() const {
  internal::GroupState state;
  *state.mutable_spec() = spec();
  for (const internal::LeaseRecord& bundle : record_.bundles()) state.add_nodes(bundle.node());
  state.set_reason(removed_ ? fate_ : WaitReason());
  if (removed_) {
    state.set_state(internal::GroupState::REMOVED);
  } else if (placed()) {
    state.set_state(internal::GroupState::CREATED);
  } else if (record_.was_placed()) {
    state.set_state(internal::GroupState::RESCHEDULING);
  }
  return state;
}

std::optional<Failure> Groups::Create(const internal::Origin& origin,
                                      const internal::GroupSpec& spec) {
  if (Find(ObjectId::Of(spec.id()))) return std::nullopt;
  if (const absl::Status named = CheckNames(spec.name(), spec.name_space()); !named.ok()) {
    return MakeFailure(Failure::INVALID, named.message());
  }
  absl::StatusOr<Request> request = ToRequest(spec);
  if (!request.ok()) return MakeFailure(Failure::INVALID, request.status().message());
  const std::optional<Parent> parent = context_.jobs.ParentOf(origin);
  if (!parent) {
    return MakeFailure(Failure::OWNER_DIED, "what would own the placement group has ended");
  }
  const std::string& name_space = NameSpace(spec.name_space(), origin);
  if (const Group* other = FindByName(spec.name(), name_space)) {
    return MakeFailure(Failure::ALREADY_EXISTS,
                       absl::StrCat(other->Title(), " exists already in namespace ",
                                    JsonQuote(name_space), "; choose another name, or remove it"));
  }
  internal::GroupRecord record;
  record.set_number(++context_.last_number);
  *record.mutable_origin() = origin;
  *record.mutable_spec() = spec;
  record.mutable_spec()->set_name_space(name_space);
  Add(std::move(record)).Start(spec.detached() ? Parent() : *parent, *std::move(request));
  return std::nullopt;
}

void Groups::Restore(internal::GroupRecord record) {
  absl::StatusOr<Request> request = ToRequest(record.spec());
  const std::optional<Parent> parent =
      record.spec().detached() ? Parent() : context_.jobs.ParentOf(record.origin());
  Group& group = Add(std::move(record));
  if (!request.ok())
    return group.Remove(absl::StrCat("is not valid: ", request.status().message()));
  if (!parent) return group.Remove("ended with its owner");
  group.Start(*parent, *std::move(request));
}

Group& Groups::Add(internal::GroupRecord record) {
  auto group = std::make_unique<Group>(context_, std::move(record), removed_);
  const internal::GroupSpec& spec = group->spec();
  if (!spec.name().empty()) names_[std::pair(spec.name(), spec.name_space())] = group.get();
  context_.objects.Adopt(group->id());
  std::unique_ptr<Group>& slot = groups_[group->id()];
  slot = std::move(group);
  return *slot;
}

void Groups::Remove(ObjectId id) {
  if (Group* group = Find(id)) group->Remove("was removed");
}

Group* Groups::Find(ObjectId id) const {
  const auto found = groups_.find(id);
  return found == groups_.end() ? nullptr : found->second.get();
}

const Group* Groups::FindByName(const std::string& name, const std::string& name_space) const {
  const auto found = names_.find(std::pair(name, name_space));
  return found == names_.end() || found->second->removed() ? nullptr : found->second;
}

void Groups::List(google::protobuf::RepeatedPtrField<internal::GroupState>& states) const {
  absl::btree_map<uint64_t, const Group*> oldest_first;
  for (const auto& [id, group] : groups_) oldest_first.emplace(group->number(), group.get());
  for (const auto& [number, group] : oldest_first) *states.Add() = group->Describe();
}

void Groups::Sweep() {
  for (; removed_.size() > kRemovedGroupsListed; removed_.pop_front()) {
    const std::unique_ptr<Group> group = std::move(groups_.extract(removed_.front()).mapped());
    const auto named = names_.find(std::pair(group->spec().name(), group->spec().name_space()));
    if (named != names_.end() && named->second == group.get()) names_.erase(named);
    context_.objects.Disown(group->id());
  }
}

}  // namespace covey::head
