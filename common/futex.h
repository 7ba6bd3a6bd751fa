// Sleeping on a word, which may be in memory that processes share.

#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>

#include "common/clock.h"

namespace covey {

// Returns at once unless `word` is `expected`, and may return early. True if a signal was handled.
inline bool FutexWait(std::atomic<uint32_t>& word, uint32_t expected, Instant deadline) {
  const timespec until = absl::ToTimespec(absl::FromChrono(deadline.time_since_epoch()));
  return syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, expected,
                 deadline == kNever ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY) < 0 &&
         errno == EINTR;
}

// Wakes one sleeper.
inline void FutexWake(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

}  // namespace covey
