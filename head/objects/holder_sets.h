#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/check.h"
#include "common/id_tables.h"

namespace covey::head {

// Who holds which objects. These are sets and not counts, so saying a thing twice changes nothing,
// and a death drops exactly what the dead one held. Not thread-safe.
template <typename Holder>
class HolderSets {
 public:
  void Add(const Holder& holder, ObjectId object) {
    if (held_[holder].insert(object).second) ++holder_counts_[object];
  }

  // Whether this took the object's last holder.
  bool Remove(const Holder& holder, ObjectId object) {
    const auto found = held_.find(holder);
    return found != held_.end() && found->second.erase(object) > 0 && CountDown(object);
  }

  // Forgets the holder, and returns the objects that only it held, in order.
  std::vector<ObjectId> Drop(const Holder& holder) {
    std::vector<ObjectId> unheld;
    const auto entry = held_.extract(holder);
    if (!entry) return unheld;
    for (const ObjectId object : entry.mapped()) {
      if (CountDown(object)) unheld.push_back(object);
    }
    std::ranges::sort(unheld);
    return unheld;
  }

  bool IsHeld(ObjectId object) const { return holder_counts_.contains(object); }

  bool Holds(const Holder& holder, ObjectId object) const {
    const auto found = held_.find(holder);
    return found != held_.end() && found->second.contains(object);
  }

  void CheckInvariants() const {
    IdMap<uint32_t> counts;
    for (const auto& [holder, objects] : held_) {
      for (const ObjectId object : objects) ++counts[object];
    }
    COVEY_CHECK(counts == holder_counts_);
  }

 private:
  bool CountDown(ObjectId object) {
    const auto count = holder_counts_.find(object);
    if (--count->second > 0) return false;
    holder_counts_.erase(count);
    return true;
  }

  absl::flat_hash_map<Holder, IdSet> held_;
  IdMap<uint32_t> holder_counts_;
};

}  // namespace covey::head
