#pragma once

#include <optional>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/core/core.h"
#include "worker/core/memory_policy.h"
#include "worker/process/memory.h"
#include "worker/process/runner.h"
#include "worker/runtime_shell.h"

namespace covey::worker {

// Watches the node's memory, and does what MemoryPolicy says. It looks more often as the room runs
// out, and measures process trees only once it has. Used on one loop, which it never blocks.
class MemoryGuard {
 public:
  // `limit_bytes` is for the worker and all that it runs together, or 0. The rest must outlive
  // this.
  MemoryGuard(int64_t limit_bytes, Core& core, RuntimeShell& runtime, const Runner& runner);
  ~MemoryGuard();

  // Call when a lease may have started. It costs next to nothing.
  void Wake();

 private:
  void Watch();

  // Returns how much room there is.
  int64_t Look();
  std::optional<MemoryUse> Tighter(std::optional<MemoryUse> node, int64_t covey_bytes) const;
  std::vector<Suspect> NameSuspects(const TreeMemory& memory) const;
  void Carry(const MemoryPolicy::Verdict& verdict);

  // As ThreadPool::Run, and adds the processor time that it takes to `cost_`.
  void RunAside(absl::FunctionRef<void()> work);

  const int64_t limit_bytes_;
  Core& core_;
  RuntimeShell& runtime_;
  const Runner& runner_;
  const MemoryGauge gauge_{"/"};
  MemoryPolicy policy_;

  // Of the latest look.
  Duration cost_{};

  // When there last was room, or a kill.
  Instant last_relief_;

  bool dozing_ = false;
  bool closing_ = false;
  Event woken_;
  ThreadPool thread_{1};
  FiberGroup fibers_;
};

}  // namespace covey::worker
