// Counts the bytes that a daemon has allocated and not freed, for bench/gauges.py. Resident memory
// wanders by megabytes, which would hide a small leak.
//
// It is preloaded, with libstdc++ and libc behind it: their `new` and `strdup` then come before
// mimalloc's own, and call the functions here. The daemon's allocator does the work as ever.

#include <malloc.h>
#include <mimalloc.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace {

// The reader finds it in the process's memory by its tag.
struct {
  char tag[16] = "live heap bytes";
  std::atomic<int64_t> in_small_blocks;
  std::atomic<int64_t> in_large_blocks;
} meter;

// gRPC reads into blocks of this size and more, of which it keeps as many as a link lately needed.
constexpr int64_t kLargeBlock = 8192;

void Count(int64_t size, int sign) {
  (size < kLargeBlock ? meter.in_small_blocks : meter.in_large_blocks) += sign * size;
}

void* Counted(void* block) {
  Count(mi_usable_size(block), 1);
  return block;
}

// The programs that a daemon starts are not metered.
[[gnu::constructor]] void StopHere() { unsetenv("LD_PRELOAD"); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" {

void* malloc(size_t size) noexcept { return Counted(mi_malloc(size)); }
void* calloc(size_t count, size_t size) noexcept { return Counted(mi_calloc(count, size)); }
void* valloc(size_t size) noexcept { return Counted(mi_valloc(size)); }
void* pvalloc(size_t size) noexcept { return Counted(mi_pvalloc(size)); }
size_t malloc_usable_size(void* block) noexcept { return mi_usable_size(block); }

void* memalign(size_t alignment, size_t size) noexcept {
  return Counted(mi_memalign(alignment, size));
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return Counted(mi_aligned_alloc(alignment, size));
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  const int error = mi_posix_memalign(block, alignment, size);
  if (error == 0) Counted(*block);
  return error;
}

void* realloc(void* block, size_t size) noexcept {
  const size_t before = mi_usable_size(block);
  void* moved = Counted(mi_realloc(block, size));
  if (moved) Count(before, -1);
  return moved;
}

void free(void* block) noexcept {
  Count(mi_usable_size(block), -1);
  mi_free(block);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
