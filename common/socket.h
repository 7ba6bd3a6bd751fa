// Questions about TCP ports.

#pragma once

#include <optional>
#include <string>

#include "common/address.h"
#include "common/thread_pool.h"

namespace covey {

// "Address already in use", say. For after gRPC has failed to listen, since it does not tell.
// Blocks.
std::string WhyCannotListen(const Address& address);

// Whether the port accepts a connection or refuses it, or nothing if there is no answer in a
// second. Only the calling fiber waits; names are looked up on `resolver`.
std::optional<bool> PortAccepts(const Address& address, ThreadPool& resolver);

}  // namespace covey
