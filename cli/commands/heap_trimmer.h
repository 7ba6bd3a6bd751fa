#pragma once

#include "common/loop.h"

namespace covey::cli {

// While it exists, what its thread has freed goes back to the system within seconds. The allocator
// does that only in the course of later work, which an idle daemon does not have.
class HeapTrimmer {
 public:
  HeapTrimmer();
  ~HeapTrimmer() { ended_.Notify(); }

 private:
  Event ended_;
  FiberGroup fiber_;
};

}  // namespace covey::cli
