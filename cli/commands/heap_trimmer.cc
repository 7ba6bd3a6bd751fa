#include "cli/commands/heap_trimmer.h"

// mimalloc's. It is null in a build with a sanitizer, which has its own allocator.
extern "C" [[gnu::weak]] void mi_collect(bool force);

namespace covey::cli {

HeapTrimmer::HeapTrimmer() {
  if (!mi_collect) return;
  fiber_.Spawn([this] {
    while (!ended_.Wait(Clock::now() + std::chrono::seconds(5))) mi_collect(/*force=*/true);
  });
}

}  // namespace covey::cli
