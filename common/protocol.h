#pragma once

#include <cstdint>

namespace covey {

// Of the messages between head and worker. Raise it when daemons on either side of a change could
// not work together.
inline constexpr uint32_t kProtocolVersion = 1;

}  // namespace covey
