#include "worker/store/store.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/random/random.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/loop.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "worker/store/backing.h"
#include "worker/store/blob_table.h"

namespace covey::worker {
namespace {

// The file is this much larger than the capacity, so that a blob finds a free run of its size
// however the others lie. Unused addresses cost nothing.
constexpr uint64_t kSpread = 4;

absl::Status ClosedError() { return absl::UnavailableError("the worker is shutting down"); }

absl::Status NoCopyError() { return absl::NotFoundError("no copy of the value is left"); }

// Carries out what the table decides.
class SharedStore final : public Store {
 public:
  SharedStore(BlobTable::Options options, std::unique_ptr<SharedMemory> memory, fs::path folder,
              Source& source)
      : table_(options), memory_(std::move(memory)), folder_(std::move(folder)), source_(source) {
    fibers_.Spawn([this] { DoChores(); });
  }

  ~SharedStore() override { Close(); }

  int fd() const override { return memory_->fd(); }

  absl::StatusOr<uint64_t> Allocate(BlobId blob, uint64_t size) override {
    if (closed_) return ClosedError();
    if (table_.Find(blob)) {
      return absl::InvalidArgumentError(absl::StrCat("blob ", blob.Hex(), " exists already"));
    }
    COVEY_RETURN_IF_ERROR(table_.Add(blob, size));
    absl::StatusOr<uint64_t> offset = AwaitRoom(blob);
    if (!offset.ok()) Unpin(blob);
    return offset;
  }

  absl::StatusOr<uint64_t> Open(const internal::Blob& blob) override {
    if (closed_) return ClosedError();
    const BlobId id = BlobId::Of(blob.id());
    const BlobTable::Blob* const here = table_.Find(id);
    if (!here) {
      if (blob.copies().empty()) return NoCopyError();
      COVEY_RETURN_IF_ERROR(table_.Add(id, blob.size()));
    } else if (IsBeingWritten(id)) {
      return absl::NotFoundError("the value is still being written");
    } else if (here->size != blob.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("blob ", id.Hex(), " has ", here->size, " bytes, not ", blob.size()));
    } else {
      table_.Pin(id);
      table_.SetDropped(id, false);
    }
    COVEY_RETURN_IF_ERROR(AwaitBytes(id, blob.copies()));
    return *table_.Find(id)->offset;
  }

  absl::Status Lend(BlobId blob) override {
    if (closed_) return ClosedError();
    // Two workers that each waited for the other's pull would wait for ever.
    const BlobTable::Blob* const here = table_.Find(blob);
    if (!here || (!here->sealed && !here->file)) return NoCopyError();
    table_.Pin(blob);
    return AwaitBytes(blob, {});
  }

  void Seal(BlobId blob) override { table_.Seal(blob); }

  void Unpin(BlobId blob) override {
    table_.Unpin(blob);
    Settle();
  }

  void Drop(BlobId blob) override {
    if (!table_.Find(blob)) return;
    table_.SetDropped(blob, true);
    Settle();
  }

  absl::Span<char> Room(BlobId id) const override {
    const BlobTable::Blob* const blob = table_.Find(id);
    COVEY_CHECK(blob && blob->offset);
    return memory_->At({*blob->offset, blob->size});
  }

  uint64_t capacity() const override { return table_.capacity(); }
  uint64_t stored_bytes() const override { return table_.stored_bytes(); }

  void Close() override {
    closed_ = true;
    folder_.Interrupt();
    chores_.Notify();
    for (const auto& [blob, waiter] : waiters_) waiter->answered.Notify();
    for (const auto& [blob, load] : loads_) load->ended.NotifyAll();
  }

 private:
  using Peers = google::protobuf::RepeatedPtrField<internal::Peer>;

  // A fiber in the table's queue.
  struct Waiter {
    Event answered;
    absl::StatusOr<uint64_t> offset = ClosedError();
  };

  // The work of bringing one blob into memory, which all who want it share.
  struct Load {
    std::vector<internal::Peer> untried;
    absl::flat_hash_set<uint64_t> named;
    std::optional<absl::Status> outcome;
    Condition ended;
  };

  // Whether it is between Allocate and Seal.
  bool IsBeingWritten(BlobId id) const {
    const BlobTable::Blob& blob = *table_.Find(id);
    return !blob.sealed && (blob.offset || waiters_.contains(id)) && !loads_.contains(id);
  }

  absl::StatusOr<uint64_t> AwaitRoom(BlobId blob) {
    if (closed_) return ClosedError();
    Waiter waiter;
    waiters_[blob] = &waiter;
    table_.RequestRoom(blob, Clock::now());
    Settle();
    waiter.answered.Wait();
    waiters_.erase(blob);
    return waiter.offset;
  }

  // For a blob that the caller has pinned. If it fails, that pin is gone.
  absl::Status AwaitBytes(BlobId blob, const Peers& copies) {
    if (table_.Find(blob)->sealed) return absl::OkStatus();
    const std::shared_ptr<Load> load = LoadOf(blob);
    for (const internal::Peer& peer : copies) {
      if (load->named.insert(peer.node()).second) load->untried.push_back(peer);
    }
    while (!load->outcome && !closed_) load->ended.Wait();
    absl::Status status = load->outcome.value_or(ClosedError());
    if (!status.ok()) Unpin(blob);
    return status;
  }

  // A load has a fiber and a pin of its own, so that Close can send its callers away.
  std::shared_ptr<Load> LoadOf(BlobId blob) {
    std::shared_ptr<Load>& load = loads_[blob];
    if (load) return load;
    load = std::make_shared<Load>();
    table_.Pin(blob);
    fibers_.Spawn([this, blob, load] {
      load->outcome = RunLoad(blob, *load);
      load->ended.NotifyAll();
      loads_.erase(blob);
      Unpin(blob);
    });
    return load;
  }

  absl::Status RunLoad(BlobId blob, Load& load) {
    COVEY_RETURN_IF_ERROR(AwaitRoom(blob).status());
    absl::Status status = Restore(blob);
    while (!status.ok() && !load.untried.empty() && !closed_) {
      // At random, so that a blob which many want comes from all who have it. The head is last.
      const auto workers = std::ranges::partition(load.untried, [](const internal::Peer& copy) {
        return NodeId{copy.node()} == kHeadsCopy;
      });
      std::shuffle(workers.begin(), workers.end(), random_);
      const internal::Peer peer = std::move(load.untried.back());
      load.untried.pop_back();
      const absl::Status pulled = source_.Pull(peer, blob, Room(blob));
      // It is NOT_FOUND only if it is so everywhere.
      if (!absl::IsNotFound(pulled)) status = pulled;
    }
    if (status.ok()) {
      table_.Seal(blob);
    } else {
      table_.ReleaseRoom(blob);
    }
    return status;
  }

  absl::Status Restore(BlobId blob) {
    const std::optional<BlobTable::FileNumber> file = table_.Find(blob)->file;
    if (!file) return NoCopyError();
    absl::Status status = disk_.Run([&, room = Room(blob)] { return folder_.Read(*file, room); });
    if (status.ok()) return status;
    // Out of descriptors or memory: the file may well be read next time.
    if (absl::IsResourceExhausted(status)) return WithContext(status, "the value is on disk");
    table_.ForgetFile(blob);
    return absl::NotFoundError(
        absl::StrCat("the value's copy on disk is lost: ", status.message()));
  }

  void Spill(const BlobTable::Spill& spill) {
    const absl::Span<char> bytes = memory_->At(spill.bytes);
    const absl::Status status =
        disk_.Run([&] { return folder_.Write(spill.file, {bytes.data(), bytes.size()}); });
    table_.OnSpilled(spill, status, Clock::now());
    Settle();
  }

  // Carries out what the last change led to.
  void Settle() {
    if (closed_) return;
    BlobTable::Steps steps = table_.Plan(Clock::now());
    for (BlobTable::Answer& answer : steps.answers) {
      Waiter& waiter = *waiters_.at(answer.blob);
      waiter.offset = std::move(answer.offset);
      waiter.answered.Notify();
    }
    for (const BlobTable::Spill& spill : steps.spills) {
      fibers_.Spawn([this, spill] { Spill(spill); });
    }
    if (table_.NextChore() < next_chore_) chores_.Notify();
  }

  void DoChores() {
    while (!closed_) {
      const BlobTable::Litter litter = table_.TakeLitter(Clock::now());
      if (!litter.pages.empty() || !litter.files.empty()) {
        cleaner_.Run([&] {
          for (const Extent& pages : litter.pages) memory_->GiveBack(pages);
          for (const BlobTable::FileNumber file : litter.files) folder_.Remove(file);
        });
        table_.OnGivenBack(litter.pages);
      }
      Settle();
      next_chore_ = table_.NextChore();
      chores_.Wait(next_chore_);
    }
  }

  BlobTable table_;
  const std::unique_ptr<SharedMemory> memory_;
  SpillFolder folder_;
  Source& source_;
  absl::flat_hash_map<BlobId, Waiter*> waiters_;
  absl::flat_hash_map<BlobId, std::shared_ptr<Load>> loads_;
  absl::InsecureBitGen random_;
  ThreadPool disk_{4};
  ThreadPool cleaner_{1};
  Event chores_;
  Instant next_chore_ = kNever;
  bool closed_ = false;
  FiberGroup fibers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Create(uint64_t capacity, fs::path folder,
                                                     Source& source, Duration patience) {
  // More than can be mapped, and little enough that no sum of sizes overflows.
  constexpr uint64_t kBeyondAnyMemory = uint64_t{1} << 56;
  const uint64_t limit = std::min(LargestFile(), kBeyondAnyMemory) / kPageBytes * kPageBytes;
  BlobTable::Options options = {.capacity = RoundToPages(std::min(capacity, limit)),
                                .patience = patience};
  options.file_size = std::min(kSpread * options.capacity, limit);
  absl::StatusOr<std::unique_ptr<SharedMemory>> memory = SharedMemory::Create(options.file_size);
  if (!memory.ok()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot make an object store of ", FormatBytes(capacity), ": ",
                     memory.status().message(), "; lower object_store_memory"));
  }
  return std::make_unique<SharedStore>(options, *std::move(memory), std::move(folder), source);
}

}  // namespace covey::worker
