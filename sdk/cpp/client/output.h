// How a driver shows what its processes print.

#pragma once

#include <string>

#include "covey/internal/work.pb.h"

namespace covey::client {

// Each line as "(Name pid=N) line", or as "covey: line" if it is a notice.
std::string FormatOutput(const internal::Output& output);

// Whether it belongs on standard error, as notices do.
bool IsForErrorStream(const internal::Output& output);

}  // namespace covey::client
