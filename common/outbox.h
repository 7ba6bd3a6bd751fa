// A ring of bytes in shared memory, which a user process writes and its worker reads. A write costs
// no system call, and what was written outlives the writer.
//
// The ring does not wake its reader. It only keeps the reader's promise to look again soon, so that
// the writer knows when it must be woken by other means.

#pragma once

#include <memory>

#include <absl/strings/string_view.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/framing.h"
#include "common/status.h"

namespace covey {

inline constexpr size_t kOutboxBytes = 256 << 10;

struct OutboxMemory;
struct UnmapOutbox {
  void operator()(OutboxMemory* memory) const;
};
using MappedOutbox = std::unique_ptr<OutboxMemory, UnmapOutbox>;

// The file of a new outbox, which nobody can resize.
absl::StatusOr<Fd> CreateOutbox();

// It trusts nothing in the shared memory, and never waits.
class OutboxReader {
 public:
  static absl::StatusOr<OutboxReader> Map(const Fd& file);

  // Copies out all that has been written. False if that is nothing, and DATA_LOSS if the writer has
  // damaged the ring.
  absl::StatusOr<bool> Read(FrameBuffer& into);

  // Withdraws the promise. False, and it stands, if there is something to read after all.
  bool StopWatching();

 private:
  explicit OutboxReader(MappedOutbox memory) : memory_(std::move(memory)) {}

  MappedOutbox memory_;
  uint64_t taken_ = 0;
};

// For one thread at a time, but for `has_unread`.
class OutboxWriter {
 public:
  static absl::StatusOr<OutboxWriter> Map(const Fd& file);

  // Writes as much as there is room for, and returns how much that was.
  size_t Write(absl::string_view bytes);

  // Call after writing. If it is true the reader was not watching, and the caller must wake it:
  // from then on it counts as watching.
  bool MustWake();

  bool has_unread() const;

  // Whether there is room. It may give up before the deadline.
  bool WaitForRoom(Instant deadline);

 private:
  explicit OutboxWriter(MappedOutbox memory) : memory_(std::move(memory)) {}

  size_t room() const { return kOutboxBytes - (written_ - taken_); }

  MappedOutbox memory_;
  uint64_t written_ = 0;

  // As last seen. The reader's cache line is left alone while that leaves room enough.
  uint64_t taken_ = 0;
};

}  // namespace covey
