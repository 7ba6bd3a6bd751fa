#pragma once

#include <algorithm>

#include "common/clock.h"

namespace covey::client {

// Whether a wait should poll for a moment before it sleeps. Waking a CPU that has gone idle can
// take several times as long as a whole call, above all in a virtual machine. But polling is waste
// if the answer is slow, and a poller that yields to a busy process is late. So each failure
// doubles the number of waits that sleep at once. Not thread-safe.
class SpinPolicy {
 public:
  static constexpr Duration kLongestSpin = std::chrono::milliseconds(1);

  // If this is true, report how it went.
  bool ShouldSpin() { return to_skip_-- <= 0; }

  void Report(Duration took) {
    const bool paid = took < kLongestSpin;
    to_skip_ = paid ? 0 : penalty_;
    penalty_ =
        paid ? std::max(1, penalty_ - 1 - penalty_ / 16) : std::min(kMostSkipped, 2 * penalty_);
  }

 private:
  static constexpr int kMostSkipped = 1024;

  // A process that is starting waits for things that are slow, and may never wait again.
  int to_skip_ = 16;
  int penalty_ = 1;
};

}  // namespace covey::client
