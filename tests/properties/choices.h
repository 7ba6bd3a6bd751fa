// Random choices inside a property. RapidCheck shrinks each one of a case that fails.
//
// Every run tries the same cases, unless RC_PARAMS is set: "max_success=100000" takes many more
// from a new seed, which it prints, and "seed=N" repeats them.

#pragma once

#include <cstdint>
#include <iterator>
#include <string>

#include <gtest/gtest.h>
// This one needs GoogleTest before it.
#include <rapidcheck/gtest.h>

namespace covey {

// Both are included. It shrinks towards `least`.
int64_t Between(int64_t least, int64_t most);

inline bool OneIn(int64_t count) { return Between(1, count) == count; }

// From 0 to 10^digits - 1, and as likely to be short as long.
int64_t UpToDigits(int digits);

template <typename Items>
auto OneOf(const Items& items) {
  return *std::next(std::begin(items), Between(0, std::ssize(items) - 1));
}

// UTF-8 with no NUL, full of what shells and CSV give a meaning to. It does no harm if a shell runs
// it in a scratch folder.
std::string AwkwardText();

}  // namespace covey
