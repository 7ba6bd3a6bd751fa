#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "common/clock.h"
#include "common/object_id.h"
#include "common/status.h"
#include "worker/store/extents.h"

namespace covey::worker {

// The store's decisions: where each blob is, who gets room next, and what is spilled to make it.
// It does no I/O and reads no clock. Call Plan after each change. Not thread-safe.
class BlobTable {
 public:
  // Names a spill file. None is used twice, so a late removal cannot hit a new file.
  using FileNumber = uint64_t;

  // Free pages are given back after one to two of these.
  static constexpr Duration kSweepInterval = std::chrono::seconds(3);

  struct Options {
    // Both are whole pages.
    uint64_t capacity = 0;
    uint64_t file_size = 0;

    // How long a request waits for room while nothing can be spilled.
    Duration patience{};
  };

  struct Blob {
    uint64_t size = 0;

    // Its room in memory, which holds its bytes once it is sealed.
    std::optional<uint64_t> offset;
    bool sealed = false;

    // Its copy on disk. That stays when the blob is restored, so that it is written only once.
    std::optional<FileNumber> file;
    bool spilling = false;

    int64_t pins = 0;
    bool dropped = false;

    // Its key in `idle_`, or 0.
    uint64_t idle_since = 0;
  };

  // To a RequestRoom: the offset, or RESOURCE_EXHAUSTED.
  struct Answer {
    BlobId blob;
    absl::StatusOr<uint64_t> offset;
  };

  // Bytes to write to a new file. They stay where they are until OnSpilled.
  struct Spill {
    BlobId blob;
    Extent bytes;
    FileNumber file = 0;
  };

  struct Steps {
    std::vector<Answer> answers;
    std::vector<Spill> spills;
  };

  // Files to remove, and pages to give back to the system.
  struct Litter {
    std::vector<FileNumber> files;
    std::vector<Extent> pages;
  };

  explicit BlobTable(Options options) : options_(options), extents_(options.file_size) {}

  // Null if it is not here. Good until the next change.
  const Blob* Find(BlobId id) const;

  // A blob that is not here yet, with no bytes and one pin. Fails if it could never fit.
  absl::Status Add(BlobId id, uint64_t size);

  // A blob with no pins goes if it is dropped, or has bytes neither in memory nor on disk.
  void Pin(BlobId id);
  void Unpin(BlobId id);
  void SetDropped(BlobId id, bool dropped);

  // Queues a blob that has no room. Keep it pinned until it is sealed or its room is released.
  void RequestRoom(BlobId id, Instant now);
  void Seal(BlobId id);

  // The room could not be filled.
  void ReleaseRoom(BlobId id);

  // The file could not be read.
  void ForgetFile(BlobId id);

  void OnSpilled(const Spill& spill, const absl::Status& status, Instant now);

  // Serves the queue in its order, as far as can be done now.
  Steps Plan(Instant now);

  // Once the pages are given back, pass them to OnGivenBack.
  Litter TakeLitter(Instant now);
  void OnGivenBack(const std::vector<Extent>& pages);

  // When to call TakeLitter and Plan if nothing else happens. It may be past.
  Instant NextChore() const;

  uint64_t capacity() const { return options_.capacity; }
  uint64_t stored_bytes() const { return stored_bytes_; }

  void CheckInvariants() const;

 private:
  struct Request {
    BlobId blob;
    Instant since;
  };

  Blob& At(BlobId id);

  // Lists a blob as idle, unlists it, or erases it, as its state now calls for.
  void Review(BlobId id);
  void FreeRoom(Blob& blob);

  std::optional<uint64_t> MakeRoom(uint64_t size, std::vector<Spill>& spills);
  bool EvictOne(std::vector<Spill>& spills);
  Instant Deadline(const Request& request) const;
  absl::Status Refusal(uint64_t size) const;

  const Options options_;
  ExtentAllocator extents_;
  absl::flat_hash_map<BlobId, Blob> blobs_;
  uint64_t stored_bytes_ = 0;

  // Blobs in memory that are neither pinned nor being spilled, the least recently used first.
  absl::btree_map<uint64_t, BlobId> idle_;
  uint64_t uses_ = 0;

  // In whole pages: all the room that blobs have, and two parts of it.
  uint64_t used_bytes_ = 0;
  uint64_t idle_bytes_ = 0;
  uint64_t spilling_bytes_ = 0;

  std::deque<Request> queue_;
  Instant last_progress_;
  int spills_ = 0;
  FileNumber last_file_ = 0;

  // Once a spill has failed, the disk is not tried again for the same request.
  absl::Status disk_error_;

  std::vector<FileNumber> dead_files_;
  Instant next_sweep_;
};

}  // namespace covey::worker
