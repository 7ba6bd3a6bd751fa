#include "worker/store/store.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>
#include <set>

#include <absl/cleanup/cleanup.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/blobs.h"
#include "tests/support/scratch.h"

namespace covey::worker {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

const absl::Status kOk;

internal::Peer Node(uint64_t node) {
  internal::Peer peer;
  peer.set_node(node);
  return peer;
}

// A store of 4 MiB, among workers that have every blob unless `answer_` says otherwise.
class StoreTest : public testing::Test, public Store::Source {
 protected:
  absl::Status Pull(const internal::Peer& from, BlobId blob, absl::Span<char> into) override {
    asked_.push_back(from.node());
    Pattern(blob.serial, into.size()).copy(into.data(), into.size() / 2);
    COVEY_RETURN_IF_ERROR(answer_(from.node()));
    Pattern(blob.serial, into.size()).copy(into.data(), into.size());
    return kOk;
  }

  std::unique_ptr<Store> Make(uint64_t capacity, Duration patience) {
    return Store::Create(capacity, folder_, *this, patience).value();
  }

  std::vector<fs::path> Files() const {
    std::error_code ignored;
    return {fs::directory_iterator(folder_, ignored), fs::directory_iterator()};
  }

  uint64_t ResidentBytes() const {
    struct stat file = {};
    fstat(store_->fd(), &file);
    return file.st_blocks * 512;
  }

  Scratch scratch_;
  const fs::path folder_ = scratch_.path() / "spill";
  std::vector<uint64_t> asked_;
  std::function<absl::Status(uint64_t node)> answer_ = [](uint64_t) { return kOk; };
  std::unique_ptr<Store> store_ = Make(4 * kMiB, std::chrono::milliseconds(20));
};

TEST_F(StoreTest, ProcessesShareItsBytesButCannotResizeIt) {
  ASSERT_EQ(Put(*store_, 1, 100), kOk);
  const uint64_t offset = store_->Allocate(Id(2), 5).value();
  auto* const mapped = static_cast<char*>(
      mmap(nullptr, offset + 5, PROT_READ | PROT_WRITE, MAP_SHARED, store_->fd(), 0));
  std::string("hello").copy(mapped + offset, 5);
  munmap(mapped, offset + 5);
  EXPECT_EQ(store_->Bytes(Id(2)), "hello");
  EXPECT_EQ(offset % 64, 0);
  EXPECT_NE(ftruncate(store_->fd(), 0), 0);
}

TEST_F(StoreTest, RefusesWrongIdsAndSizes) {
  ASSERT_TRUE(store_->Allocate(Id(1), 100).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(store_->Allocate(Id(1), 100).status()));
  EXPECT_TRUE(absl::IsNotFound(Read(*store_, BlobOf(1, 100, {Node(2)}))));
  EXPECT_TRUE(absl::IsNotFound(store_->Lend(Id(1))));
  store_->Seal(Id(1));
  EXPECT_TRUE(absl::IsInvalidArgument(Read(*store_, BlobOf(1, 101))));
  EXPECT_TRUE(absl::IsNotFound(Read(*store_, BlobOf(2, 100))));
  EXPECT_TRUE(absl::IsResourceExhausted(Read(*store_, BlobOf(2, UINT64_MAX, {Node(2)}))));
  EXPECT_EQ(store_->stored_bytes(), 100);
}

TEST_F(StoreTest, OpeningUndoesADropButLendingDoesNot) {
  for (const uint64_t serial : {1, 2}) {
    ASSERT_EQ(Put(*store_, serial, serial * 100), kOk);
    ASSERT_EQ(store_->Lend(Id(serial)), kOk);
    store_->Drop(Id(serial));
  }
  EXPECT_EQ(Read(*store_, BlobOf(1, 100)), kOk);
  EXPECT_EQ(store_->Lend(Id(2)), kOk);
  for (const uint64_t serial : {1, 2, 2}) store_->Unpin(Id(serial));
  EXPECT_EQ(store_->stored_bytes(), 100);
}

TEST_F(StoreTest, HoldsTenTimesItsCapacityForManyCallersAndCleansUp) {
  store_ = Make(4 * kMiB, std::chrono::minutes(1));
  const auto size = [](uint64_t serial) { return kMiB + serial * 1001; };
  FiberGroup callers;
  for (uint64_t serial = 0; serial < 40; ++serial) {
    callers.Spawn([&, serial] {
      EXPECT_EQ(Put(*store_, serial, size(serial)), kOk);
      for (int round = 0; round < 3; ++round) {
        Yield();
        EXPECT_EQ(Read(*store_, BlobOf(serial, size(serial))), kOk);
      }
    });
  }
  callers.Join();
  EXPECT_THAT(Files().size(), testing::AllOf(testing::Ge(37), testing::Le(40)));
  EXPECT_TRUE(Eventually([&] { return ResidentBytes() <= 4 * kMiB; }));
  for (uint64_t serial = 0; serial < 40; ++serial) store_->Drop(Id(serial));
  EXPECT_TRUE(Eventually([&] { return Files().empty() && ResidentBytes() == 0; }));
  EXPECT_EQ(store_->stored_bytes(), 0);
  store_.reset();
  EXPECT_FALSE(fs::exists(folder_));
}

TEST_F(StoreTest, OffsetsAndSizesPassFourGigabytes) {
  constexpr uint64_t kHuge = uint64_t{5} << 30;
  store_ = Make(2 * kHuge, {});
  ASSERT_EQ(store_->Allocate(Id(1), kHuge).value(), 0);
  EXPECT_EQ(store_->Bytes(Id(1)).size(), kHuge);
  ASSERT_EQ(Put(*store_, 2, kMiB), kOk);
  EXPECT_EQ(store_->Open(BlobOf(2, kMiB)).value(), kHuge);
  EXPECT_EQ(Read(*store_, BlobOf(2, kMiB)), kOk);
}

TEST_F(StoreTest, FullOfPinnedBlobsIsAnErrorUntilOneIsUnpinned) {
  ASSERT_EQ(Put(*store_, 1, 3 * kMiB), kOk);
  ASSERT_TRUE(store_->Open(BlobOf(1, 3 * kMiB)).ok());
  const absl::Status full = Put(*store_, 2, 2 * kMiB);
  EXPECT_TRUE(absl::IsResourceExhausted(full));
  EXPECT_THAT(full.ToString(), HasSubstr("raise object_store_memory"));
  EXPECT_EQ(store_->stored_bytes(), 3 * kMiB);
  store_->Unpin(Id(1));
  EXPECT_EQ(Put(*store_, 2, 2 * kMiB), kOk);
}

TEST_F(StoreTest, ADiskThatTakesNoMoreIsATypedErrorAndServiceResumes) {
  ASSERT_EQ(Put(*store_, 1, 3 * kMiB), kOk);
  {
    rlimit usual = {};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small = {2 * kMiB, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const absl::Cleanup restore = [&] { setrlimit(RLIMIT_FSIZE, &usual); };
    const absl::Status full = Put(*store_, 2, 2 * kMiB);
    EXPECT_TRUE(absl::IsResourceExhausted(full));
    EXPECT_THAT(full.ToString(), HasSubstr("cannot spill: " + folder_.native()));
    EXPECT_TRUE(Files().empty());
    EXPECT_EQ(Read(*store_, BlobOf(1, 3 * kMiB)), kOk);
  }
  EXPECT_EQ(Put(*store_, 2, 2 * kMiB), kOk);
  EXPECT_EQ(Read(*store_, BlobOf(1, 3 * kMiB)), kOk);
}

TEST_F(StoreTest, AMissingSpillFileIsNotFound) {
  ASSERT_EQ(Put(*store_, 1, 3 * kMiB), kOk);
  ASSERT_EQ(Put(*store_, 2, 2 * kMiB), kOk);
  fs::remove(Files().at(0));
  const absl::Status lost = Read(*store_, BlobOf(1, 3 * kMiB));
  EXPECT_TRUE(absl::IsNotFound(lost));
  EXPECT_THAT(lost.ToString(), HasSubstr("copy on disk is lost"));
  EXPECT_EQ(store_->stored_bytes(), 2 * kMiB);
}

TEST_F(StoreTest, AShortSpillFileIsReplacedFromACopy) {
  ASSERT_EQ(Put(*store_, 1, 3 * kMiB), kOk);
  ASSERT_EQ(Put(*store_, 2, 2 * kMiB), kOk);
  fs::resize_file(Files().at(0), kMiB);
  EXPECT_EQ(Read(*store_, BlobOf(1, 3 * kMiB, {Node(2)})), kOk);
  EXPECT_EQ(asked_.size(), 1);
}

TEST_F(StoreTest, TriesEveryCopyAndKeepsNothingOfAFailedPull) {
  const internal::Blob blob = BlobOf(1, kMiB, {Node(2), Node(3), Node(4)});
  answer_ = [](uint64_t node) {
    return node == 3 ? absl::UnavailableError("no answer") : absl::NotFoundError("no copy");
  };
  EXPECT_EQ(Read(*store_, blob), absl::UnavailableError("no answer"));
  EXPECT_THAT(asked_, UnorderedElementsAre(2, 3, 4));
  EXPECT_EQ(store_->stored_bytes(), 0);
  answer_ = [](uint64_t) { return absl::NotFoundError("no copy"); };
  EXPECT_TRUE(absl::IsNotFound(Read(*store_, blob)));
  answer_ = [](uint64_t node) { return node == 4 ? kOk : absl::UnavailableError("no answer"); };
  EXPECT_EQ(Read(*store_, blob), kOk);
}

TEST_F(StoreTest, SpreadsItsPullsOverTheCopies) {
  for (uint64_t serial = 0; serial < 64; ++serial) {
    ASSERT_EQ(Read(*store_, BlobOf(serial, 100, {Node(2), Node(3)})), kOk);
  }
  EXPECT_EQ(std::set(asked_.begin(), asked_.end()).size(), 2);
}

TEST_F(StoreTest, CallersShareAPullAndTheirCopiesAndADropWaitsForThem) {
  Event go_on;
  answer_ = [&](uint64_t node) {
    return node == 2 && go_on.Wait() ? absl::UnavailableError("no answer") : kOk;
  };
  FiberGroup callers;
  for (const uint64_t node : {2, 2, 3}) {
    callers.Spawn([&, node] { EXPECT_EQ(Read(*store_, BlobOf(1, kMiB, {Node(node)})), kOk); });
    Yield();
  }
  EXPECT_TRUE(absl::IsNotFound(store_->Lend(Id(1))));
  store_->Drop(Id(1));
  go_on.Notify();
  callers.Join();
  EXPECT_THAT(asked_, testing::ElementsAre(2, 3));
  EXPECT_EQ(store_->stored_bytes(), 0);
}

TEST_F(StoreTest, CloseSendsAwayThoseWhoWaitForRoomOrForAPull) {
  store_ = Make(4 * kMiB, std::chrono::hours(1));
  Event go_on;
  answer_ = [&](uint64_t) {
    go_on.Wait();
    return kOk;
  };
  FiberGroup callers;
  callers.Spawn(
      [&] { EXPECT_TRUE(absl::IsUnavailable(Read(*store_, BlobOf(1, 3 * kMiB, {Node(2)})))); });
  Yield();
  callers.Spawn([&] { EXPECT_TRUE(absl::IsUnavailable(Put(*store_, 2, 3 * kMiB))); });
  Yield();
  store_->Close();
  callers.Join();
  EXPECT_TRUE(absl::IsUnavailable(Put(*store_, 3, 100)));
  go_on.Notify();
  store_.reset();
}

}  // namespace
}  // namespace covey::worker
