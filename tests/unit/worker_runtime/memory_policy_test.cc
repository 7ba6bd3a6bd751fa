#include "worker/core/memory_policy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace covey::worker {
namespace {

// A host of 1,000 MiB, which is short from 950. All amounts are in MiB.
class ShortHost {
 public:
  struct Tree {
    int id;
    int64_t held;
    int64_t declared = 0;
    bool is_idle = false;
  };

  // Returns the id of the victim, or 0.
  int Look(int64_t outside, const std::vector<Tree>& trees) {
    int64_t ours = 0;
    std::vector<Suspect> suspects;
    for (const Tree& tree : trees) {
      ours += tree.held;
      suspects.push_back({LeaseId(tree.is_idle ? 0 : tree.id), ProcessId(tree.id), tree.held << 20,
                          tree.declared << 20});
    }
    now += std::chrono::milliseconds(600);
    const auto verdict =
        policy.OnShortage({.limit_bytes = 1000 << 20, .used_bytes = (outside + ours) << 20},
                          ours << 20, suspects, now);
    if (verdict) why = verdict->why;
    return verdict ? static_cast<int>(verdict->victim.process) : 0;
  }

  // The first victim, while nothing changes for so many looks.
  int Stare(int64_t outside, const std::vector<Tree>& trees, int looks = 20) {
    int victim = 0;
    while (victim == 0 && looks-- > 0) victim = Look(outside, trees);
    return victim;
  }

  MemoryPolicy policy;
  Instant now;
  std::string why;
};

TEST(MemoryPolicy, TheOneThatGrowsIsKilledWithTheNumbers) {
  ShortHost host;
  EXPECT_EQ(host.Look(30, {{1, 500}, {2, 400, 100}, {3, 25}}), 0);
  EXPECT_EQ(host.Look(30, {{1, 500}, {2, 420, 100}, {3, 25}}), 2);
  EXPECT_THAT(host.why, testing::HasSubstr("it held 420 MiB and had asked for 100 MiB, and the "
                                           "worker had 975 MiB of its host's 1000 MiB in use"));
}

TEST(MemoryPolicy, ASmallOneThatHappensToGrowDoesNotPayForAGlutton) {
  ShortHost host;
  host.Look(30, {{1, 900}, {2, 25}});
  EXPECT_EQ(host.Look(30, {{1, 900}, {2, 45}}), 1);
}

TEST(MemoryPolicy, OneThatKeepsToWhatItAskedForGoesLast) {
  EXPECT_EQ(ShortHost().Stare(30, {{1, 700, 700}, {2, 230}}), 2);
  EXPECT_EQ(ShortHost().Stare(30, {{1, 700, 700}, {2, 230, 300}}), 1);
  // Also beside a leak that is still small, but not for the sake of a crumb.
  EXPECT_EQ(ShortHost().Stare(30, {{1, 900, 900}, {2, 25}}), 2);
  EXPECT_EQ(ShortHost().Stare(30, {{1, 920, 920}, {2, 5}}), 1);
}

TEST(MemoryPolicy, NobodyIsKilledForWhatAStrangerHolds) {
  ShortHost host;
  EXPECT_EQ(host.Stare(460, {{1, 500}}), 0);
  EXPECT_EQ(host.Look(480, {{1, 511}}), 0);
  EXPECT_EQ(host.policy.shortage(),
            "991 MiB of its host's 1000 MiB in use, 480 MiB of that outside Covey; it takes work "
            "again below 950 MiB");
  host.policy.OnRoom();
  EXPECT_EQ(host.policy.shortage(), "");

  // Nor for growing a little, or within what it asked for.
  host.Look(945, {{1, 10}});
  EXPECT_EQ(host.Stare(945, {{1, 40}}), 0);
  host.policy.OnRoom();
  host.Look(400, {{1, 560, 600}});
  EXPECT_EQ(host.Stare(400, {{1, 590, 600}}), 0);
}

TEST(MemoryPolicy, AStrangerIsNoExcuseForEatingTheRest) {
  ShortHost host;
  EXPECT_EQ(host.Look(700, {{1, 20}, {2, 235}}), 0);
  EXPECT_EQ(host.Look(700, {{1, 20}, {2, 250}}), 2);
}

TEST(MemoryPolicy, AProcessThatIsOnlyKeptWarmGoesFirst) {
  EXPECT_EQ(ShortHost().Look(30, {{1, 900}, {2, 1, 0, true}, {3, 40, 0, true}}), 3);
}

TEST(MemoryPolicy, OneGoesAtATimeUnlessItCannotDie) {
  const std::vector<ShortHost::Tree> both = {{1, 500}, {2, 480}};
  ShortHost host;
  ASSERT_EQ(host.Stare(10, both), 1);
  EXPECT_EQ(host.Stare(10, both, 5), 0);
  // Its memory may still be in the reading that first lacks it.
  EXPECT_EQ(host.Look(510, {{2, 480}}), 0);

  ShortHost stuck;
  ASSERT_EQ(stuck.Stare(10, both), 1);
  EXPECT_EQ(stuck.Stare(10, both), 2);
}

}  // namespace
}  // namespace covey::worker
