#pragma once

#include <functional>
#include <map>

#include "common/clock.h"

namespace covey::worker {

// The runtime's time, and what is to be done later. A timer cannot be cancelled: what it calls
// looks its subject up again, and may find nothing to do.
class Timers {
 public:
  explicit Timers(Instant now) : now_(now) {}

  Instant now() const { return now_; }
  void SetTime(Instant now) { now_ = now; }

  void After(Duration delay, std::function<void()> work) {
    due_.emplace(now_ + delay, std::move(work));
  }

  void RunDue() {
    while (Next() <= now_) due_.extract(due_.begin()).mapped()();
  }

  Instant Next() const { return due_.empty() ? kNever : due_.begin()->first; }

 private:
  Instant now_;
  std::multimap<Instant, std::function<void()>> due_;
};

}  // namespace covey::worker
