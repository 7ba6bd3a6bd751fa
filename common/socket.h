// Questions about TCP ports.

#pragma once

#include <netdb.h>

#include <memory>
#include <optional>
#include <string>

#include "common/address.h"
#include "common/thread_pool.h"

namespace covey {

// A list, for TCP. Blocks.
using Endpoints = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;
absl::StatusOr<Endpoints> Resolve(const Address& address);

// Whether the port accepts a connection or refuses it, or nothing if there is no answer in a
// second. Only the calling fiber waits; names are looked up on `resolver`.
std::optional<bool> PortAccepts(const Address& address, ThreadPool& resolver);

}  // namespace covey
