#include "head/cluster/ownership_tree.h"

#include "common/check.h"

namespace covey::head {

OwnershipTree::OwnershipTree() { owners_.emplace(kRootOwner, Owner{}); }

OwnerId OwnershipTree::Add(OwnerId parent, OwnerName name) {
  COVEY_CHECK(!owners_.at(parent).ending);
  last_id_ = OwnerId{Raw(last_id_) + 1};
  owners_.at(parent).children.insert(last_id_);
  owners_.emplace(last_id_, Owner{parent, std::move(name)});
  return last_id_;
}

void OwnershipTree::Rename(OwnerId owner, std::string name) {
  owners_.at(owner).name.name = std::move(name);
}

void OwnershipTree::AddLease(OwnerId owner, LeaseId lease) {
  COVEY_CHECK(!owners_.at(owner).ending);
  owners_.at(owner).leases.insert(lease);
}

void OwnershipTree::RemoveLease(OwnerId owner, LeaseId lease) {
  owners_.at(owner).leases.erase(lease);
  RemoveIfDone(owner);
}

OwnershipTree::Ended OwnershipTree::End(OwnerId owner, bool force) {
  COVEY_CHECK(owner != kRootOwner);
  Ended ended;
  const auto reach = [&](OwnerId id) {
    const Owner* found = Find(id);
    if (found && (!found->ending || (force && !found->by_force))) ended.owners.push_back(id);
  };
  reach(owner);
  for (size_t next = 0; next < ended.owners.size();) {
    Owner& reached = owners_.at(ended.owners[next++]);
    reached.ending = true;
    reached.by_force = force;
    ended.leases.insert(ended.leases.end(), reached.leases.begin(), reached.leases.end());
    for (const OwnerId child : reached.children) reach(child);
  }
  for (const OwnerId id : ended.owners) RemoveIfDone(id);
  return ended;
}

std::vector<LeaseId> OwnershipTree::LeasesBelow(OwnerId owner) const {
  std::vector<LeaseId> leases;
  for (const OwnerId id : Subtree(owner)) {
    const absl::btree_set<LeaseId>& own = owners_.at(id).leases;
    leases.insert(leases.end(), own.begin(), own.end());
  }
  return leases;
}

const Owner* OwnershipTree::Find(OwnerId owner) const {
  const auto found = owners_.find(owner);
  return found == owners_.end() ? nullptr : &found->second;
}

bool OwnershipTree::IsAlive(OwnerId owner) const {
  const Owner* found = Find(owner);
  return found && !found->ending;
}

OwnerId OwnershipTree::Shown(OwnerId owner) const {
  const Owner& found = owners_.at(owner);
  return found.name.kind.empty() && owner != kRootOwner ? found.parent : owner;
}

std::vector<OwnerId> OwnershipTree::Subtree(OwnerId owner) const {
  if (!owners_.contains(owner)) return {};
  std::vector<OwnerId> ids = {owner};
  for (size_t i = 0; i < ids.size(); ++i) {
    const absl::btree_set<OwnerId>& children = owners_.at(ids[i]).children;
    ids.insert(ids.end(), children.begin(), children.end());
  }
  return ids;
}

void OwnershipTree::RemoveIfDone(OwnerId owner) {
  while (const Owner* found = Find(owner)) {
    if (!found->ending || !found->leases.empty() || !found->children.empty()) return;
    const OwnerId parent = found->parent;
    owners_.erase(owner);
    owners_.at(parent).children.erase(owner);
    owner = parent;
  }
}

void OwnershipTree::CheckInvariants() const {
  COVEY_CHECK(Subtree(kRootOwner).size() == owners_.size());
  for (const auto& [id, owner] : owners_) {
    COVEY_CHECK(!owner.ending || !owner.leases.empty() || !owner.children.empty());
    for (const OwnerId child : owner.children) {
      COVEY_CHECK(owners_.at(child).parent == id);
      COVEY_CHECK(!owner.ending || owners_.at(child).ending);
    }
  }
}

}  // namespace covey::head
