#pragma once

#include <functional>
#include <memory>

#include "head/core.h"

namespace covey::head {

// Runs each of the core's searches on a thread of its own, so that a slow one holds up no other.
// Create, use and destroy it on one loop.
class Searches {
 public:
  // Called on that loop. It must not wait.
  using OnDone = std::function<void(SearchJob, Suggestion)>;

  explicit Searches(OnDone on_done);
  Searches(const Searches&) = delete;
  Searches& operator=(const Searches&) = delete;

  // Does not wait. The searches that still run go on, and their results are dropped.
  ~Searches();

  void Start(SearchJob job);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace covey::head
