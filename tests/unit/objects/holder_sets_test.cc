#include "head/objects/holder_sets.h"

#include <gtest/gtest.h>

namespace covey::head {
namespace {

constexpr ObjectId kFirst = {NodeId{1}, 1};
constexpr ObjectId kSecond = {NodeId{1}, 2};
constexpr ObjectId kThird = {NodeId{2}, 1};

TEST(HolderSets, SayingAThingTwiceChangesNothing) {
  HolderSets<char> sets;
  for (const char holder : {'a', 'a', 'b'}) sets.Add(holder, kFirst);
  EXPECT_FALSE(sets.Remove('a', kFirst));
  EXPECT_FALSE(sets.Remove('a', kFirst));
  EXPECT_FALSE(sets.Remove('c', kFirst));
  EXPECT_FALSE(sets.Holds('a', kFirst));
  EXPECT_TRUE(sets.IsHeld(kFirst));

  EXPECT_TRUE(sets.Remove('b', kFirst));
  EXPECT_FALSE(sets.Remove('b', kFirst));
  EXPECT_FALSE(sets.IsHeld(kFirst));
  sets.CheckInvariants();
}

TEST(HolderSets, ADeathDropsExactlyWhatTheDeadOneHeld) {
  HolderSets<char> sets;
  for (const ObjectId id : {kThird, kSecond, kFirst}) sets.Add('a', id);
  sets.Add('b', kSecond);
  EXPECT_EQ(sets.Drop('a'), std::vector({kFirst, kThird}));
  EXPECT_TRUE(sets.Drop('a').empty());
  EXPECT_TRUE(sets.Holds('b', kSecond));
  sets.CheckInvariants();
}

}  // namespace
}  // namespace covey::head
