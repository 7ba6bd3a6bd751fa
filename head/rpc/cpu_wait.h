#pragma once

#include "common/clock.h"

namespace covey::head {

// How long the calling thread has been ready to run while others had the CPUs, since it started.
// Always zero on a kernel that keeps no such count.
Duration TimeWaitedForCpu();

}  // namespace covey::head
