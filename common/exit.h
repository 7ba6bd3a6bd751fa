#pragma once

#include <string>

#include "covey/internal/lease.pb.h"

namespace covey {

// "was killed by SIGSEGV", "exited with status 127 (a program was not found)".
std::string DescribeExit(const internal::Exit& exit);

}  // namespace covey
