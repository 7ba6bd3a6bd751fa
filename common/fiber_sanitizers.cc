// Tells AddressSanitizer and ThreadSanitizer when the stack changes. Distributions build
// Boost.Context without its own support for this, so in sanitized builds the linker routes its
// three assembly entry points through the wrappers here (see --wrap in common/CMakeLists.txt).

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

#include <sanitizer/asan_interface.h>
#include <sanitizer/tsan_interface.h>

#include <map>

#include <boost/context/detail/fcontext.hpp>

// A function that is entered on one stack and left on another would upset ThreadSanitizer's own
// record of calls.
#define COVEY_UNTRACED __attribute__((no_sanitize("address", "thread")))

namespace {

using boost::context::detail::fcontext_t;
using boost::context::detail::transfer_t;
using Entry = void (*)(transfer_t);

struct Stack {
  const void* bottom = nullptr;
  size_t size = 0;
  Entry entry = nullptr;
  void* tsan_fiber = nullptr;
};

// By top address. Never freed: Boost switches stacks while thread-locals are being destroyed.
thread_local std::map<const void*, Stack>* fiber_stacks = nullptr;
thread_local Stack thread_stack;
thread_local const Stack* target = nullptr;

const Stack* StackOf(fcontext_t context) {
  const auto above = fiber_stacks->upper_bound(context);
  const bool is_fiber = above != fiber_stacks->end() && above->second.bottom <= context;
  return is_fiber ? &above->second : &thread_stack;
}

COVEY_UNTRACED void Leave(fcontext_t to, [[maybe_unused]] void** fake_stack) {
  target = StackOf(to);
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(fake_stack, target->bottom, target->size);
#else
  if (!thread_stack.tsan_fiber) thread_stack.tsan_fiber = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(target->tsan_fiber, 0);
#endif
}

COVEY_UNTRACED void Arrive([[maybe_unused]] void* fake_stack) {
#ifdef __SANITIZE_ADDRESS__
  // A thread's first switch is from its own stack, which is how we learn where that lies.
  const bool first = thread_stack.bottom == nullptr;
  __sanitizer_finish_switch_fiber(fake_stack, first ? &thread_stack.bottom : nullptr,
                                  first ? &thread_stack.size : nullptr);
#endif
}

COVEY_UNTRACED void EnterFiber(transfer_t transfer) {
  Arrive(nullptr);
  target->entry(transfer);
}

}  // namespace

extern "C" {

fcontext_t __real_make_fcontext(void* top, size_t size, Entry entry);
transfer_t __real_jump_fcontext(fcontext_t to, void* data);
transfer_t __real_ontop_fcontext(fcontext_t to, void* data, transfer_t (*function)(transfer_t));
void __lsan_ignore_object(const void* object);

fcontext_t __wrap_make_fcontext(void* top, size_t size, Entry entry) {
  if (!fiber_stacks) fiber_stacks = new std::map<const void*, Stack>;
  Stack stack = {static_cast<char*>(top) - size, size, entry};
  // Forget the fibers that had this memory before.
  auto old = fiber_stacks->upper_bound(stack.bottom);
  for (; old != fiber_stacks->end() && old->second.bottom < top; old = fiber_stacks->erase(old)) {
#ifdef __SANITIZE_THREAD__
    __tsan_destroy_fiber(old->second.tsan_fiber);
#endif
  }
#ifdef __SANITIZE_ADDRESS__
  __lsan_ignore_object(fiber_stacks);
  __asan_unpoison_memory_region(stack.bottom, size);
#else
  stack.tsan_fiber = __tsan_create_fiber(0);
#endif
  fiber_stacks->emplace(top, stack);
  return __real_make_fcontext(top, size, EnterFiber);
}

COVEY_UNTRACED transfer_t __wrap_jump_fcontext(fcontext_t to, void* data) {
  void* fake_stack = nullptr;
  Leave(to, &fake_stack);
  const transfer_t transfer = __real_jump_fcontext(to, data);
  Arrive(fake_stack);
  return transfer;
}

COVEY_UNTRACED transfer_t __wrap_ontop_fcontext(fcontext_t to, void* data,
                                                transfer_t (*function)(transfer_t)) {
  void* fake_stack = nullptr;
  Leave(to, &fake_stack);
  const transfer_t transfer = __real_ontop_fcontext(to, data, function);
  Arrive(fake_stack);
  return transfer;
}

}  // extern "C"

#endif
