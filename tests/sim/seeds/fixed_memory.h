// Abseil and Protobuf salt their hash tables with addresses, so the order in which a core walks one
// depends on where it lies. Here that depends on nothing but what the seed has done so far.

#pragma once

namespace covey::sim {

// A sanitizer keeps its own heap.
#ifdef COVEY_SANITIZED
inline constexpr bool kReplays = false;
#else
inline constexpr bool kReplays = true;
#endif

// Runs `body` on a stack and a heap that are at the same addresses in every process. Once in a
// process, which has one thread.
void RunInFixedMemory(void (*body)());

// While one lives, the ordinary heap is used, so that looking at a run does not change it.
class Aside {
 public:
  Aside();
  ~Aside();
  Aside(const Aside&) = delete;
  Aside& operator=(const Aside&) = delete;

 private:
  const bool was_fixed_;
};

}  // namespace covey::sim
