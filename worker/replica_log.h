#pragma once

#include <string>
#include <vector>

#include "common/clock.h"
#include "common/loop.h"
#include "common/thread_pool.h"
#include "covey/internal/work.pb.h"

namespace covey::worker {

// Writes what replicas print to the worker's log, on a thread of its own. If they print in a flood,
// or the log falls far behind, lines are dropped, with a notice, so that it never holds up a
// replica or the worker, and fills no disk in a hurry.
class ReplicaLog {
 public:
  ~ReplicaLog() { fibers_.Join(); }

  void Add(internal::Output output);

 private:
  // Whether the log may grow by this much now.
  bool Spend(size_t bytes);
  void Write();

  std::vector<internal::Output> waiting_;
  size_t waiting_bytes_ = 0;
  size_t dropped_bytes_ = 0;
  double spent_bytes_ = 0;
  Instant last_spent_;
  bool writing_ = false;
  ThreadPool writer_{1};
  FiberGroup fibers_;
};

}  // namespace covey::worker
