#include "head/objects/holder_sets.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "tests/properties/choices.h"

namespace covey::head {
namespace {

constexpr int kHolders = 4;

// Some have the same hash, which is of the sum of the two parts.
std::vector<ObjectId> FewObjects() {
  std::vector<ObjectId> objects;
  for (const uint64_t node : {1, 2}) {
    for (const uint64_t serial : {1, 2, 3, 7}) objects.push_back({NodeId{node}, serial});
  }
  return objects;
}

RC_GTEST_PROP(HolderSets, AgreeWithAPlainListOfHolds, ()) {
  const std::vector<ObjectId> objects = FewObjects();
  HolderSets<int> sets;
  std::set<std::pair<int, ObjectId>> holds;
  const auto is_held = [&](ObjectId object) {
    return std::ranges::any_of(holds, [&](const auto& hold) { return hold.second == object; });
  };
  const auto takes_last = [&](int holder, ObjectId object) {
    return holds.erase({holder, object}) > 0 && !is_held(object);
  };

  for (int64_t steps = Between(1, 40); steps > 0; --steps) {
    const int holder = Between(0, kHolders - 1);
    const ObjectId object = OneOf(objects);
    const int64_t action = Between(0, 9);
    if (action < 6) {
      sets.Add(holder, object);
      holds.emplace(holder, object);
    } else if (action < 9) {
      RC_ASSERT(sets.Remove(holder, object) == takes_last(holder, object));
    } else {
      std::vector<ObjectId> freed;
      for (const ObjectId each : objects) {
        if (takes_last(holder, each)) freed.push_back(each);
      }
      const bool frees_the_same = sets.Drop(holder) == freed;
      RC_ASSERT(frees_the_same);
    }
    for (const ObjectId each : objects) {
      RC_ASSERT(sets.IsHeld(each) == is_held(each));
      for (int other = 0; other < kHolders; ++other) {
        RC_ASSERT(sets.Holds(other, each) == holds.contains({other, each}));
      }
    }
    sets.CheckInvariants();
  }
}

}  // namespace
}  // namespace covey::head
