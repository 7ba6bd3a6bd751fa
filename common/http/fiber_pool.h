#pragma once

#include <deque>

#include <absl/functional/any_invocable.h>

#include "common/loop.h"

namespace covey {

// Runs each job on a fiber of its own. A fiber stays a moment for another job, since a new stack
// costs more than a request does.
class FiberPool {
 public:
  FiberPool() = default;

  // Waits for the jobs that run.
  ~FiberPool();

  // `job` starts once the caller waits.
  void Start(absl::AnyInvocable<void()> job);

 private:
  struct Hand {
    absl::AnyInvocable<void()> job;
    Event called;
  };

  void Work(absl::AnyInvocable<void()> job);

  // The latest to finish is last, and is called first, so that a surplus runs out of time.
  std::deque<Hand*> resting_;
  bool closing_ = false;
  FiberGroup fibers_;
};

}  // namespace covey
