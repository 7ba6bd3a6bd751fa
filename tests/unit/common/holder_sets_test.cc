#include "common/holder_sets.h"

#include <gtest/gtest.h>

namespace covey {
namespace {

constexpr ObjectId kX = {NodeId{1}, 1};
constexpr ObjectId kY = {NodeId{1}, 2};
constexpr ObjectId kZ = {NodeId{2}, 1};

TEST(HolderSets, SayingAThingTwiceChangesNothing) {
  HolderSets<char> sets;
  for (const char holder : {'a', 'a', 'b'}) sets.Add(holder, kX);
  EXPECT_FALSE(sets.Remove('a', kX));
  EXPECT_FALSE(sets.Remove('a', kX));
  EXPECT_FALSE(sets.Remove('c', kX));
  EXPECT_FALSE(sets.Holds('a', kX));
  EXPECT_TRUE(sets.IsHeld(kX));

  EXPECT_TRUE(sets.Remove('b', kX));
  EXPECT_FALSE(sets.Remove('b', kX));
  EXPECT_FALSE(sets.IsHeld(kX));
  sets.CheckInvariants();
}

TEST(HolderSets, ADeathDropsExactlyWhatTheDeadOneHeld) {
  HolderSets<char> sets;
  for (const ObjectId id : {kZ, kY, kX}) sets.Add('a', id);
  sets.Add('b', kY);
  EXPECT_EQ(sets.Drop('a'), std::vector({kX, kZ}));
  EXPECT_TRUE(sets.Drop('a').empty());
  EXPECT_TRUE(sets.Holds('b', kY));
  sets.CheckInvariants();
}

}  // namespace
}  // namespace covey
