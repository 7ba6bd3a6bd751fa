// The buckets in which workers count how long requests took. Each is 9% wider than the last.

#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

#include "common/clock.h"

namespace covey {

inline constexpr int kLatencyBucketsInAnOctave = 8;

inline int LatencyBucket(Duration latency) {
  const double micros = std::chrono::duration<double, std::micro>(latency).count();
  return static_cast<int>(kLatencyBucketsInAnOctave * std::log2(std::max(micros, 1.0)));
}

// The bucket's middle, which is within 5% of all that is in it.
inline double LatencyMillis(int bucket) {
  return std::exp2((bucket + 0.5) / kLatencyBucketsInAnOctave) / 1000;
}

}  // namespace covey
