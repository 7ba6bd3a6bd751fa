// The system calls that make a server's sockets.

#pragma once

#include <string>
#include <vector>

#include "common/address.h"
#include "common/file.h"
#include "common/status.h"

namespace covey {

struct ListeningSockets {
  // One for each address that the host has here: "localhost" may have two.
  std::vector<Fd> fds;
  int port = 0;
};

// Blocks, to look the host up. The error is for users, and does not name the address. With
// `most_unsent_bytes`, the kernel takes no more than that for a connection that is not read.
absl::StatusOr<ListeningSockets> ListenOn(const Address& address, int most_unsent_bytes = 0);

// The IP addresses of this host's interfaces.
std::vector<std::string> OwnAddresses();

struct AcceptedSocket {
  Fd fd;
  Address client;
  Address server;
};

// Never blocks, and nor does the new socket. If its `fd` is not valid, errno says why.
AcceptedSocket AcceptFrom(int listening);

// A daemon keeps no new connection whose descriptor is this or higher. The kernel gives out the
// lowest that is free, so the rest are always left for the work that the daemon has.
int DescriptorCeiling();

// What a client is told then.
std::string WhyNoConnection();

// How that starts, and so does each other reason for which a daemon turns a client away for now.
inline constexpr absl::string_view kDaemonIsFull = "the daemon is full: ";

}  // namespace covey
