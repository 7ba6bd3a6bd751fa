#include "sdk/cpp/client/shared_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "sdk/cpp/client/quiet_thread.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace covey::client {
namespace {

// A multiple of the page size.
constexpr uint64_t kChunkBytes = 64 << 10;

// A value of this size would not stay in the caches, and one core cannot copy it as fast as the
// memory can take it.
constexpr uint64_t kLargeBytes = 8 << 20;

// An ordinary store first reads the cache line that it overwrites, which nearly halves the speed.
void CopyPastCaches(absl::string_view from, char* to) {
#ifdef __SSE2__
  constexpr size_t kLine = 64;
  const size_t head = std::min(from.size(), -reinterpret_cast<uintptr_t>(to) % kLine);
  to = std::copy_n(from.data(), head, to);
  for (from.remove_prefix(head); from.size() >= kLine; from.remove_prefix(kLine), to += kLine) {
    const auto* const source = reinterpret_cast<const __m128i*>(from.data());
#pragma GCC unroll 4
    for (size_t i = 0; i < kLine / sizeof(__m128i); ++i) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i, _mm_loadu_si128(source + i));
    }
  }
  _mm_sfence();
#endif
  std::ranges::copy(from, to);
}

// One value on its way into shared memory.
struct Transfer {
  // Copies that part of the value.
  void Run(uint64_t begin, uint64_t end) const {
    if (populate) {
      // Asking to read maps many pages at each fault, and pages of shared memory are writable once
      // mapped. If this fails, the copy takes the faults one by one.
      char* const first = to + begin - reinterpret_cast<uintptr_t>(to + begin) % getpagesize();
      madvise(first, to + end - first, MADV_POPULATE_READ);
    }
    uint64_t position = 0;
    for (const absl::string_view piece : pieces) {
      const uint64_t from = std::max(begin, position);
      const uint64_t until = std::min(end, position + piece.size());
      if (from < until) {
        const absl::string_view part = piece.substr(from - position, until - from);
        if (large && part.size() >= kChunkBytes) {
          CopyPastCaches(part, to + from);
        } else {
          std::ranges::copy(part, to + from);
        }
      }
      position += piece.size();
    }
  }

  absl::Span<const absl::string_view> pieces;
  char* to;
  bool populate;
  bool large;
};

}  // namespace

absl::StatusOr<std::shared_ptr<char>> SharedMemory::Locate(std::shared_ptr<char>& mapping,
                                                           int protection, uint64_t offset,
                                                           uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (!mapping) {
    struct stat file = {};
    if (fstat(file_, &file) != 0) return ErrnoError("cannot measure the object store");
    file_size_ = file.st_size;
    void* const start = mmap(nullptr, file_size_, protection, MAP_SHARED, file_, 0);
    if (start == MAP_FAILED) return ErrnoError("cannot map the object store");
    // The file is large and sparse, and a core dump would fill it.
    madvise(start, file_size_, MADV_DONTDUMP);
    mapping.reset(static_cast<char*>(start),
                  [length = file_size_](char* bytes) { munmap(bytes, length); });
  }
  if (offset > file_size_ || size > file_size_ - offset) {
    return absl::InternalError("the worker named a place outside the object store");
  }
  return std::shared_ptr<char>(mapping, mapping.get() + offset);
}

absl::StatusOr<std::shared_ptr<const char>> SharedMemory::View(uint64_t offset, uint64_t size) {
  return Locate(readable_, PROT_READ, offset, size);
}

bool SharedMemory::NoteWrite(uint64_t offset, uint64_t size) {
  const uint64_t end = (offset + size + kChunkBytes - 1) / kChunkBytes;
  const std::lock_guard lock(mutex_);
  if (written_.size() < end) written_.resize(end);
  bool before = true;
  for (uint64_t chunk = offset / kChunkBytes; chunk < end; ++chunk) {
    before = before && written_[chunk];
    written_[chunk] = true;
  }
  return before;
}

absl::Status SharedMemory::Write(uint64_t offset, uint64_t size,
                                 absl::Span<const absl::string_view> pieces) {
  COVEY_ASSIGN_OR_RETURN(const auto start, Locate(writable_, PROT_READ | PROT_WRITE, offset, size));
  const Transfer transfer = {.pieces = pieces,
                             .to = start.get(),
                             .populate = !NoteWrite(offset, size),
                             .large = size >= kLargeBytes};
  if (transfer.large) {
    if (auto other = StartQuietThread([&] { transfer.Run(size / 2, size); }); other.ok()) {
      transfer.Run(0, size / 2);
      other->join();
      return absl::OkStatus();
    }
  }
  transfer.Run(0, size);
  return absl::OkStatus();
}

}  // namespace covey::client
