#include "worker/store/blob_table.h"

#include <map>
#include <random>
#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/blobs.h"

namespace covey::worker {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint64_t kMiB = 1 << 20;
constexpr Duration kPatience = seconds(5);

TEST(ExtentSet, JoinsNeighboursAndSplitsRuns) {
  ExtentSet set;
  set.Add({0, 10});
  set.Add({20, 10});
  EXPECT_EQ(set.BestFit(11), std::nullopt);
  set.Add({10, 10});
  EXPECT_EQ(set.Last(), (Extent{0, 30}));
  set.Remove({20, 5});
  EXPECT_EQ(set.BestFit(5), 25);
  EXPECT_EQ(set.BestFit(6), 0);
  set.Remove({15, 12});
  EXPECT_EQ(set.bytes(), 18);
  EXPECT_EQ(set.Last(), (Extent{27, 3}));
}

TEST(ExtentAllocator, PrefersWarmPagesToABetterFit) {
  ExtentAllocator extents(100 * kMiB);
  const Extent cold = {*extents.Allocate(kMiB), kMiB};
  extents.Allocate(kMiB);
  const Extent warm = {*extents.Allocate(8 * kMiB), 8 * kMiB};
  extents.Free(cold);
  std::vector<Extent> taken;
  extents.TakeSurplus(0, taken);
  extents.OnGivenBack(cold);
  extents.Free(warm);
  EXPECT_EQ(extents.Allocate(kMiB), warm.offset);
}

TEST(ExtentAllocator, PagesThatAreBeingGivenBackAreNotHandedOut) {
  ExtentAllocator extents(kMiB);
  extents.Free({*extents.Allocate(kMiB), kMiB});
  std::vector<Extent> taken;
  extents.TakeSurplus(0, taken);
  EXPECT_EQ(extents.Allocate(kPageBytes), std::nullopt);
  extents.OnGivenBack(taken.at(0));
  EXPECT_EQ(extents.Allocate(kMiB), 0);
}

// A table of 10 MiB, with what a shell would keep.
class BlobTableTest : public testing::Test {
 protected:
  void Plan() {
    BlobTable::Steps steps = table_.Plan(now_);
    for (BlobTable::Answer& answer : steps.answers) answers_[answer.blob.serial] = answer.offset;
    spills_.insert(spills_.end(), steps.spills.begin(), steps.spills.end());
    table_.CheckInvariants();
  }

  void Ask(uint64_t serial, uint64_t mebibytes) {
    ASSERT_TRUE(table_.Add(Id(serial), mebibytes * kMiB).ok());
    table_.RequestRoom(Id(serial), now_);
    Plan();
  }

  bool Granted(uint64_t serial) { return answers_.contains(serial) && answers_[serial].ok(); }

  void Finish(uint64_t serial) {
    ASSERT_TRUE(Granted(serial));
    table_.Seal(Id(serial));
    table_.Unpin(Id(serial));
    Plan();
  }

  void Put(uint64_t serial, uint64_t mebibytes) {
    Ask(serial, mebibytes);
    Finish(serial);
  }

  void Drop(uint64_t serial) {
    table_.SetDropped(Id(serial), true);
    Plan();
  }

  std::vector<uint64_t> Spilling() const {
    std::vector<uint64_t> serials;
    serials.reserve(spills_.size());
    for (const BlobTable::Spill& spill : spills_) serials.push_back(spill.blob.serial);
    return serials;
  }

  void EndSpills(const absl::Status& status = absl::OkStatus()) {
    for (const auto& spill : std::exchange(spills_, {})) table_.OnSpilled(spill, status, now_);
    Plan();
  }

  void Advance(Duration time) {
    now_ += time;
    Plan();
  }

  BlobTable table_{{.capacity = 10 * kMiB, .file_size = 40 * kMiB, .patience = kPatience}};
  Instant now_ = Instant() + seconds(1000);
  std::map<uint64_t, absl::StatusOr<uint64_t>> answers_;
  std::vector<BlobTable::Spill> spills_;
};

TEST_F(BlobTableTest, ALoopOfPutsAndLateFreesUsesTheSameTwoExtents) {
  std::set<uint64_t> offsets;
  for (uint64_t serial = 1; serial <= 200; ++serial) {
    Put(serial, 2);
    offsets.insert(*answers_[serial]);
    Advance(std::chrono::milliseconds(50));
    EXPECT_THAT(table_.TakeLitter(now_).pages, IsEmpty());
    if (serial > 1) Drop(serial - 1);
  }
  EXPECT_EQ(offsets.size(), 2);
}

TEST_F(BlobTableTest, PagesGoBackOnceTheyHaveLainFreeForAWhile) {
  Put(1, 2);
  EXPECT_EQ(table_.NextChore(), kNever);
  Drop(1);
  EXPECT_THAT(table_.TakeLitter(now_).pages, IsEmpty());
  EXPECT_EQ(table_.NextChore(), now_ + BlobTable::kSweepInterval);
  EXPECT_THAT(table_.TakeLitter(table_.NextChore()).pages, ElementsAre(Extent{0, 2 * kMiB}));
  EXPECT_EQ(table_.NextChore(), kNever);
}

TEST_F(BlobTableTest, HolesRefuseNothingAndTheirPagesGoAtOnceIfTheyExceedTheCapacity) {
  for (uint64_t serial = 1; serial <= 10; ++serial) Put(serial, 1);
  for (uint64_t serial = 1; serial <= 10; serial += 2) Drop(serial);
  Ask(11, 5);
  EXPECT_TRUE(Granted(11));
  EXPECT_LE(table_.NextChore(), now_);
  EXPECT_EQ(table_.TakeLitter(now_).pages.size(), 5);
}

TEST_F(BlobTableTest, SpillsTheLeastRecentlyUsedAndNoMoreThanItMust) {
  for (uint64_t serial = 1; serial <= 5; ++serial) Put(serial, 2);
  table_.Pin(Id(1));
  table_.Unpin(Id(1));
  table_.Pin(Id(2));
  Ask(6, 3);
  EXPECT_THAT(Spilling(), ElementsAre(3, 4));
  Advance(100 * kPatience);
  EXPECT_FALSE(answers_.contains(6));
  EndSpills();
  EXPECT_TRUE(Granted(6));
  EXPECT_EQ(table_.stored_bytes(), 13 * kMiB);
}

TEST_F(BlobTableTest, ABlobThatIsPinnedWhileItSpillsStaysAndIsNotWrittenAgain) {
  Put(1, 6);
  Ask(2, 6);
  table_.Pin(Id(1));
  EndSpills();
  EXPECT_TRUE(table_.Find(Id(1))->sealed);
  EXPECT_FALSE(answers_.contains(2));
  table_.Unpin(Id(1));
  Plan();
  EXPECT_TRUE(Granted(2));
  EXPECT_THAT(Spilling(), IsEmpty());
}

TEST_F(BlobTableTest, ABlobThatIsDroppedWhileItSpillsLeavesNoFile) {
  Put(1, 6);
  Ask(2, 6);
  const BlobTable::FileNumber file = spills_.at(0).file;
  Drop(1);
  EXPECT_FALSE(answers_.contains(2));
  EndSpills();
  EXPECT_EQ(table_.Find(Id(1)), nullptr);
  EXPECT_THAT(table_.TakeLitter(now_).files, ElementsAre(file));
}

TEST_F(BlobTableTest, ASmallRequestWaitsBehindALargeOne) {
  Ask(1, 8);
  Ask(2, 5);
  Ask(3, 1);
  Advance(kPatience - seconds(1));
  EXPECT_EQ(answers_.size(), 1);
  table_.Unpin(Id(1));
  Plan();
  EXPECT_TRUE(Granted(2));
  EXPECT_TRUE(Granted(3));
}

TEST_F(BlobTableTest, RequestsThatPinsKeepOutAreRefusedTogetherAndSpillNothing) {
  Put(1, 1);
  Ask(2, 8);
  Ask(3, 5);
  Ask(4, 1);
  Ask(5, 5);
  EXPECT_EQ(table_.NextChore(), now_ + kPatience);
  Advance(kPatience);
  EXPECT_THAT(Spilling(), IsEmpty());
  EXPECT_EQ(answers_[3].status(),
            absl::ResourceExhaustedError(
                "the object store, of 10 MiB, has no room for 5 MiB more: 8 MiB is being read or "
                "written, and so cannot be spilled; keep fewer large values in use at once, or "
                "raise object_store_memory"));
  EXPECT_TRUE(Granted(4));
  EXPECT_TRUE(absl::IsResourceExhausted(answers_[5].status()));
}

TEST_F(BlobTableTest, NobodyIsRefusedWhileTheQueueMoves) {
  for (uint64_t serial = 1; serial <= 6; ++serial) Ask(serial, 10);
  for (uint64_t serial = 1; serial <= 5; ++serial) {
    Advance(kPatience - seconds(1));
    table_.Unpin(Id(serial));
    Plan();
    EXPECT_TRUE(Granted(serial + 1));
  }
}

TEST_F(BlobTableTest, AFullDiskFailsOneRequestAndIsTriedAgainForTheNext) {
  Put(1, 6);
  Ask(2, 6);
  EndSpills(absl::ResourceExhaustedError("No space left on device"));
  EXPECT_THAT(Spilling(), IsEmpty());
  Advance(kPatience);
  EXPECT_THAT(std::string(answers_[2].status().message()),
              HasSubstr("cannot spill: No space left on device; make room on that disk"));
  Ask(3, 6);
  EndSpills();
  EXPECT_TRUE(Granted(3));
}

TEST_F(BlobTableTest, ABlobLargerThanTheStoreIsRefusedAtOnce) {
  EXPECT_TRUE(absl::IsResourceExhausted(table_.Add(Id(1), 10 * kMiB + 1)));
  EXPECT_TRUE(absl::IsResourceExhausted(table_.Add(Id(1), UINT64_MAX)));
  EXPECT_EQ(table_.stored_bytes(), 0);
}

TEST_F(BlobTableTest, AnswersEveryRequestAndEndsEmptyWhateverTheOrderOfEvents) {
  std::mt19937 random(1);
  std::set<uint64_t> asked;
  std::set<uint64_t> stored;
  const auto take_answers = [&] {
    while (!answers_.empty()) {
      const auto answer = answers_.extract(answers_.begin());
      asked.erase(answer.key());
      if (answer.mapped().ok()) {
        table_.Seal(Id(answer.key()));
        table_.SetDropped(Id(answer.key()), false);
        stored.insert(answer.key());
      }
      table_.Unpin(Id(answer.key()));
    }
  };
  for (int step = 0; step < 20'000; ++step) {
    const uint64_t serial = random() % 12;
    const BlobTable::Blob* const blob = table_.Find(Id(serial));
    const uint64_t dice = random() % 10;
    if (dice == 0) {
      EndSpills(random() % 4 == 0 ? absl::InternalError("bad disk") : absl::OkStatus());
    } else if (dice == 1) {
      table_.OnGivenBack(table_.TakeLitter(now_).pages);
    } else if (dice <= 3) {
      take_answers();
    } else if (!blob) {
      asked.insert(serial);
      Ask(serial, 1 + random() % 5);
    } else if (dice == 4 && stored.erase(serial)) {
      Drop(serial);
    } else if (!blob->offset && asked.insert(serial).second) {
      table_.Pin(Id(serial));
      table_.RequestRoom(Id(serial), now_);
    }
    Advance(std::chrono::milliseconds(random() % 500));
  }
  for (int round = 0; round < 100; ++round) {
    EndSpills();
    take_answers();
  }
  EXPECT_THAT(asked, IsEmpty());
  for (const uint64_t serial : stored) Drop(serial);
  EXPECT_EQ(table_.stored_bytes(), 0);
}

}  // namespace
}  // namespace covey::worker
