#include "common/outbox.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "common/futex.h"

namespace covey {

// Each side stores one word and then loads another, which the other side does the other way round.
// So every access is sequentially consistent, and at least one side sees the other's store.
struct OutboxMemory {
  static constexpr size_t kCacheLine = 64;

  // Counts of bytes, which never wrap.
  alignas(kCacheLine) std::atomic<uint64_t> written;
  alignas(kCacheLine) std::atomic<uint64_t> taken;
  std::atomic<uint32_t> writer_waits;

  alignas(kCacheLine) std::atomic<uint32_t> watched;
  alignas(kCacheLine) std::array<char, kOutboxBytes> ring;
};

namespace {

absl::StatusOr<MappedOutbox> MapOutbox(const Fd& file) {
  void* const memory =
      mmap(nullptr, sizeof(OutboxMemory), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return ErrnoError("cannot map a process's outbox");
  return MappedOutbox(static_cast<OutboxMemory*>(memory));
}

}  // namespace

void UnmapOutbox::operator()(OutboxMemory* memory) const { munmap(memory, sizeof(OutboxMemory)); }

absl::StatusOr<Fd> CreateOutbox() {
  Fd file(memfd_create("covey-outbox", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // A writer that could shrink the file would kill the reader with SIGBUS.
  if (!file.valid() || ftruncate(file.get(), sizeof(OutboxMemory)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoError("cannot make an outbox for a process");
  }
  return file;
}

absl::StatusOr<OutboxReader> OutboxReader::Map(const Fd& file) {
  COVEY_ASSIGN_OR_RETURN(MappedOutbox memory, MapOutbox(file));
  return OutboxReader(std::move(memory));
}

absl::StatusOr<bool> OutboxReader::Read(FrameBuffer& into) {
  const uint64_t count = memory_->written - taken_;
  if (count == 0) return false;
  if (count > kOutboxBytes) return absl::DataLossError("its outbox is damaged");

  char* const room = into.Room(count).data();
  const size_t start = taken_ % kOutboxBytes;
  const size_t first = std::min<size_t>(count, kOutboxBytes - start);
  std::memcpy(room, memory_->ring.data() + start, first);
  std::memcpy(room + first, memory_->ring.data(), count - first);
  into.Added(count);

  taken_ += count;
  memory_->taken = taken_;
  if (memory_->writer_waits.exchange(0) != 0) FutexWake(memory_->writer_waits);
  return true;
}

bool OutboxReader::StopWatching() {
  memory_->watched = 0;
  if (memory_->written == taken_) return true;
  memory_->watched = 1;
  return false;
}

absl::StatusOr<OutboxWriter> OutboxWriter::Map(const Fd& file) {
  COVEY_ASSIGN_OR_RETURN(MappedOutbox memory, MapOutbox(file));
  return OutboxWriter(std::move(memory));
}

size_t OutboxWriter::Write(absl::string_view bytes) {
  if (room() < bytes.size()) taken_ = memory_->taken;
  const size_t count = std::min(room(), bytes.size());
  const size_t start = written_ % kOutboxBytes;
  const size_t first = std::min(count, kOutboxBytes - start);
  std::memcpy(memory_->ring.data() + start, bytes.data(), first);
  std::memcpy(memory_->ring.data(), bytes.data() + first, count - first);
  written_ += count;
  memory_->written = written_;
  return count;
}

bool OutboxWriter::MustWake() { return memory_->watched == 0 && memory_->watched.exchange(1) == 0; }

bool OutboxWriter::has_unread() const { return memory_->taken != memory_->written; }

bool OutboxWriter::WaitForRoom(Instant deadline) {
  memory_->writer_waits = 1;
  if (written_ - memory_->taken == kOutboxBytes) FutexWait(memory_->writer_waits, 1, deadline);
  taken_ = memory_->taken;
  return room() > 0;
}

}  // namespace covey
