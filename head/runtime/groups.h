#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include <absl/container/btree_map.h>

#include "head/runtime/claim.h"

namespace covey::head {

class Occupant;

// One placement group: a lease for each of its bundles, which it has all or none of.
class Group final : public Claim {
 public:
  // It is added to `removed` once it has been removed and holds nothing.
  Group(RuntimeContext& context, internal::GroupRecord record, std::deque<ObjectId>& removed);

  // Takes up the leases in its record, if there are any.
  void Start(const Parent& parent, Request request);

  // Kills what runs in it. `how` reads on from the title. Safe to repeat.
  void Remove(const std::string& how);

  // They are told of each change of `placed` and `removed`, and are dropped at the last.
  void Add(Occupant& occupant);
  void Drop(const Occupant& occupant);

  ObjectId id() const { return ObjectId::Of(spec().id()); }
  uint64_t number() const { return record_.number(); }
  const internal::GroupSpec& spec() const { return record_.spec(); }
  const std::vector<Resources>& bundles() const { return bundles_; }
  bool placed() const { return record_.bundles_size() == spec().bundles_size(); }
  bool removed() const { return removed_; }

  // Why it was removed, or last gave up its bundles, in a whole sentence.
  const std::string& fate() const { return fate_; }

  internal::GroupState Describe() const;

  // Claim.
  std::string Title() const override;
  size_t Wants() const override { return !removed_ && leases_ == 0 ? 1 : 0; }
  std::string WaitReason() const override;
  Work OnGranted(LeaseId lease, const Allocation& allocation, const std::string& node) override;
  void OnReport(LeaseId /*lease*/, const internal::LeaseReport& /*report*/) override {}
  void OnLost(LeaseId lease, const std::string& why) override;
  void OnEnded(const Ending& ending) override { Remove(EndedWithOwner(ending)); }

 private:
  const internal::Origin& origin() const override { return record_.origin(); }
  void GiveUp(const std::string& message) override;

  void End(internal::Failure::Kind kind, std::string message);
  void Disband(const std::string& why);
  void MakeReady();
  void TellOccupants();
  void FinishIfEmpty();
  void Store();

  internal::GroupRecord record_;
  std::deque<ObjectId>& removed_ids_;
  std::vector<Resources> bundles_;
  absl::btree_map<OwnerId, Occupant*> occupants_;

  // Those that it has given up count until their processes are gone.
  int leases_ = 0;
  bool removed_ = false;
  std::string fate_;
};

// The placement groups, and a few that have been removed.
class Groups {
 public:
  // `context` must outlive this.
  explicit Groups(RuntimeContext& context) : context_(context) {}

  // See Control.
  std::optional<internal::Failure> Create(const internal::Origin& origin,
                                          const internal::GroupSpec& spec);
  void Remove(ObjectId id);
  const Group* FindByName(const std::string& name, const std::string& name_space) const;
  void List(google::protobuf::RepeatedPtrField<internal::GroupState>& states) const;

  Group* Find(ObjectId id) const;

  // Its owner must have been restored, if it still can be.
  void Restore(internal::GroupRecord record);

  // Forgets those that were removed longest ago.
  void Sweep();

 private:
  Group& Add(internal::GroupRecord record);

  RuntimeContext& context_;
  absl::flat_hash_map<ObjectId, std::unique_ptr<Group>> groups_;

  // By name and namespace: the last that had it.
  absl::flat_hash_map<std::pair<std::string, std::string>, const Group*> names_;

  std::deque<ObjectId> removed_;
};

}  // namespace covey::head
