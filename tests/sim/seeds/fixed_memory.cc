#include "tests/sim/seeds/fixed_memory.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "common/check.h"

namespace covey::sim {
namespace {

bool heap_is_fixed = false;

}  // namespace

Aside::Aside() : was_fixed_(std::exchange(heap_is_fixed, false)) {}
Aside::~Aside() { heap_is_fixed = was_fixed_; }

#ifdef COVEY_SANITIZED

void RunInFixedMemory(void (*body)()) { body(); }

}  // namespace covey::sim

#else

namespace {

constexpr uintptr_t kBase = uintptr_t{1} << 36;
constexpr size_t kStackBytes = 8 << 20;
constexpr size_t kMemoryBytes = 1 << 30;
constexpr size_t kLargestExactSize = 1024;

// Stands before each allocation.
struct alignas(16) Block {
  size_t size_class;
  Block* next_free;
};

std::array<Block*, kLargestExactSize / sizeof(Block) + 66> free_blocks;
Block* untouched = nullptr;

void* AllocateFixed(size_t size) {
  const bool is_small = size <= kLargestExactSize;
  const size_t blocks = ((is_small ? size : std::bit_ceil(size)) + 15) / sizeof(Block);
  const size_t size_class =
      is_small ? blocks : kLargestExactSize / sizeof(Block) + std::bit_width(size - 1);
  Block* block = free_blocks[size_class];
  if (block) {
    free_blocks[size_class] = block->next_free;
  } else {
    block = std::exchange(untouched, untouched + 1 + blocks);
    COVEY_CHECK(reinterpret_cast<uintptr_t>(untouched) < kBase + kMemoryBytes);
    block->size_class = size_class;
  }
  return block + 1;
}

void Deallocate(void* address) {
  if (reinterpret_cast<uintptr_t>(address) - kBase >= kMemoryBytes) return std::free(address);
  Block* block = static_cast<Block*>(address) - 1;
  block->next_free = std::exchange(free_blocks[block->size_class], block);
}

}  // namespace

void RunInFixedMemory(void (*body)()) {
  void* const base = reinterpret_cast<void*>(kBase);  // NOLINT(performance-no-int-to-ptr)
  COVEY_CHECK(mmap(base, kMemoryBytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == base);
  untouched = static_cast<Block*>(base) + kStackBytes / sizeof(Block);
  ucontext_t outer;
  ucontext_t inner;
  getcontext(&inner);
  inner.uc_stack = {.ss_sp = base, .ss_size = kStackBytes};
  inner.uc_link = &outer;
  makecontext(&inner, body, 0);
  heap_is_fixed = true;
  swapcontext(&outer, &inner);
  heap_is_fixed = false;
}

}  // namespace covey::sim

void* operator new(size_t size) {
  void* address = covey::sim::heap_is_fixed ? covey::sim::AllocateFixed(size) : std::malloc(size);
  COVEY_CHECK(address);
  return address;
}

void operator delete(void* address) noexcept { covey::sim::Deallocate(address); }
void operator delete(void* address, size_t /*size*/) noexcept { covey::sim::Deallocate(address); }

#endif
