// Questions about TCP ports.

#pragma once

#include <string>

#include "common/address.h"
#include "common/thread_pool.h"

namespace covey {

// "Address already in use", say. For after gRPC has failed to listen, since it does not tell.
// Blocks.
std::string WhyCannotListen(const Address& address);

// Whether the host answers, within a second, that nothing listens on the port. Only the calling
// fiber waits; names are looked up on `resolver`.
bool PortRefuses(const Address& address, ThreadPool& resolver);

}  // namespace covey
