#include "head/rpc/cpu_wait.h"

#include <cstdint>
#include <fstream>

namespace covey::head {

Duration TimeWaitedForCpu() {
  int64_t nanos_run = 0;
  int64_t nanos_waited = 0;
  std::ifstream("/proc/thread-self/schedstat") >> nanos_run >> nanos_waited;
  return std::chrono::nanoseconds(nanos_waited);
}

}  // namespace covey::head
