#include "sdk/cpp/client/shared_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace covey::client {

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

absl::Status SharedMemory::Write(uint64_t offset, uint64_t size,
                                 absl::Span<const absl::string_view> pieces) {
  COVEY_ASSIGN_OR_RETURN(const auto start, Locate(writable_, PROT_READ | PROT_WRITE, offset, size));
  char* to = start.get();
  for (const absl::string_view piece : pieces) to = std::ranges::copy(piece, to).out;
  return absl::OkStatus();
}

}  // namespace covey::client
