#pragma once

#include <string>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include "common/ids.h"

namespace covey::head {

// What hangs from it belongs to nobody else, and ends only when it is told to.
inline constexpr OwnerId kRootOwner{1};

struct Owner {
  OwnerId parent{};

  // For people: "trial" and "7".
  std::string kind;
  std::string name;

  absl::btree_set<OwnerId> children;
  absl::btree_set<LeaseId> leases;

  // It takes no new children or leases, and is removed once it has none.
  bool ending = false;

  std::string Label() const { return kind + " " + name; }
};

// Who owns what. Ending an owner ends all below it, and End is the only way that anything ends.
// Not thread-safe: owned by the head's core.
class OwnershipTree {
 public:
  OwnershipTree();

  // `parent` must exist and not be ending.
  OwnerId Add(OwnerId parent, std::string kind, std::string name);
  void AddLease(OwnerId owner, LeaseId lease);

  // Removes the owners that were waiting only for this.
  void RemoveLease(OwnerId owner, LeaseId lease);

  // Marks `owner` and all below it as ending, and returns their leases, which the caller must stop.
  // Safe to repeat, also once the owner is gone.
  std::vector<LeaseId> End(OwnerId owner);

  // Those of `owner` and of all below it.
  std::vector<LeaseId> LeasesBelow(OwnerId owner) const;

  // Good until the tree changes.
  const Owner* Find(OwnerId owner) const;

  void CheckInvariants() const;

 private:
  // Parents come before their children.
  std::vector<OwnerId> Subtree(OwnerId owner) const;
  void RemoveIfDone(OwnerId owner);

  absl::btree_map<OwnerId, Owner> owners_;
  OwnerId last_id_ = kRootOwner;
};

}  // namespace covey::head
