#pragma once

#include <initializer_list>

#include "common/file.h"

namespace covey {

// Blocks `signals` and returns a non-blocking descriptor from which to take them. Call it while the
// process has one thread: later threads and child processes inherit the block.
Fd CatchSignals(std::initializer_list<int> signals);

// The next signal that has arrived, or 0.
int TakeSignal(const Fd& signals);

}  // namespace covey
