// The limits of docs/limits.md that more than one part enforces. Any other stands beside its check.

#pragma once

#include <cstddef>

namespace covey {

// In a placement group, and so among those that a trial reserves for its children.
inline constexpr int kMostBundles = 4096;

// In bytes. A trial's process refuses a larger one, and so does its worker.
inline constexpr size_t kLargestReport = 16 << 20;

}  // namespace covey
