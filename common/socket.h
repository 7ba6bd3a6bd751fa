// Questions about TCP ports.

#pragma once

#include <netdb.h>

#include <memory>
#include <optional>
#include <string>

#include "common/address.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/thread_pool.h"

namespace covey {

// A list, for TCP. Blocks.
using Endpoints = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;
absl::StatusOr<Endpoints> Resolve(const Address& address);

// A socket that does not block. Each of the host's addresses has `patience` to answer. The error is
// for users, and does not name the address. Only the calling fiber waits.
absl::StatusOr<Fd> ConnectTo(const Address& address, ThreadPool& resolver, Duration patience);

// Whether the port accepts a connection or refuses it, or nothing if there is no answer in a
// second. Only the calling fiber waits; names are looked up on `resolver`.
std::optional<bool> PortAccepts(const Address& address, ThreadPool& resolver);

}  // namespace covey
