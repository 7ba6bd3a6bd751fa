#include "head/cluster/ownership_tree.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace covey::head {
namespace {

using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

TEST(OwnershipTree, AnOwnerEndsWithAllBelowItAndOutlastsItsLastLease) {
  OwnershipTree tree;
  const OwnerId experiment = tree.Add(kRootOwner, {"experiment", "a"});
  const OwnerId trial = tree.Add(experiment, {"trial", "1"});
  const OwnerId child = tree.Add(trial, {"actor", "child"});
  const OwnerId idle = tree.Add(child, {"actor", "idle"});
  const OwnerId other = tree.Add(experiment, {"trial", "2"});
  tree.AddLease(trial, LeaseId{1});
  tree.AddLease(child, LeaseId{2});
  tree.AddLease(other, LeaseId{3});

  EXPECT_THAT(tree.End(trial, true).leases, UnorderedElementsAre(LeaseId{1}, LeaseId{2}));
  EXPECT_EQ(tree.Find(idle), nullptr);
  EXPECT_FALSE(tree.Find(other)->ending);
  tree.RemoveLease(trial, LeaseId{1});
  EXPECT_TRUE(tree.Find(trial)->ending);
  tree.CheckInvariants();

  tree.RemoveLease(child, LeaseId{2});
  EXPECT_EQ(tree.Find(trial), nullptr);
  EXPECT_THAT(tree.End(trial, true).leases, IsEmpty());
  EXPECT_THAT(tree.LeasesBelow(kRootOwner), UnorderedElementsAre(LeaseId{3}));
  tree.CheckInvariants();
}

}  // namespace
}  // namespace covey::head
