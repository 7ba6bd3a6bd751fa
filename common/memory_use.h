#pragma once

#include <cstdint>

namespace covey {

// How near a worker is to one limit on its memory. What the kernel can reclaim is not in use.
struct MemoryUse {
  enum class Limit { kHost, kCgroup, kWorker };

  Limit limit = Limit::kHost;
  int64_t limit_bytes = 0;
  int64_t used_bytes = 0;

  // The last twentieth is the time in which to act before the kernel does.
  int64_t reserve_bytes() const { return limit_bytes / 20; }
  int64_t threshold_bytes() const { return limit_bytes - reserve_bytes(); }

  // Below 0 when memory is short.
  int64_t room_bytes() const { return threshold_bytes() - used_bytes; }
};

}  // namespace covey
