#pragma once

#include <string>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include "common/ids.h"

namespace covey::head {

// What hangs from it belongs to nobody else, and ends only when it is told to.
inline constexpr OwnerId kRootOwner{1};

// An owner as people see it: "trial" and "7". One with no kind, such as one life of an actor, is
// shown as a part of its parent.
struct OwnerName {
  std::string kind;
  std::string name;

  // As in covey.v1.Owner.
  std::string id;

  std::string Label() const { return kind + " " + (name.empty() ? id : name); }
};

struct Owner {
  OwnerId parent{};
  OwnerName name;

  absl::btree_set<OwnerId> children;
  absl::btree_set<LeaseId> leases;

  // It takes no new children or leases, and is removed once it has none.
  bool ending = false;
  bool by_force = false;
};

// Who owns what. Ending an owner ends all below it, and End is the only way that an owner ends.
// Not thread-safe: owned by the head's core.
class OwnershipTree {
 public:
  struct Ended {
    // Parents come before their children.
    std::vector<OwnerId> owners;

    // The caller must stop them.
    std::vector<LeaseId> leases;
  };

  OwnershipTree();

  // `parent` must be alive.
  OwnerId Add(OwnerId parent, OwnerName name);
  void Rename(OwnerId owner, std::string name);
  void AddLease(OwnerId owner, LeaseId lease);

  // Removes the owners that were waiting only for this.
  void RemoveLease(OwnerId owner, LeaseId lease);

  // Marks `owner` and all below it as ending, and returns those to which that, or the force, is
  // new. Safe to repeat, also once the owner is gone.
  Ended End(OwnerId owner, bool force);

  // Those of `owner` and of all below it.
  std::vector<LeaseId> LeasesBelow(OwnerId owner) const;

  // Good until the owner is removed.
  const Owner* Find(OwnerId owner) const;

  // It exists and is not ending.
  bool IsAlive(OwnerId owner) const;

  // `owner`, which must exist, or its parent if it is shown as a part of that.
  OwnerId Shown(OwnerId owner) const;
  std::string Label(OwnerId owner) const { return owners_.at(Shown(owner)).name.Label(); }

  void CheckInvariants() const;

 private:
  // Parents come before their children.
  std::vector<OwnerId> Subtree(OwnerId owner) const;
  void RemoveIfDone(OwnerId owner);

  absl::node_hash_map<OwnerId, Owner> owners_;
  OwnerId last_id_ = kRootOwner;
};

}  // namespace covey::head
