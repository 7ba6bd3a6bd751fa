#pragma once

#include <string>

#include "covey/internal/lease.pb.h"

namespace covey {

// The status or the signal in what waitpid(2) gave. It has no cause yet.
internal::Exit ExitOf(int wait_status);

// "was killed by SIGSEGV", "exited with status 127 (a program was not found)".
std::string DescribeExit(const internal::Exit& exit);

}  // namespace covey
