// The system calls that make a server's sockets.

#pragma once

#include <vector>

#include "common/address.h"
#include "common/file.h"
#include "common/status.h"

namespace covey::worker {

struct ListeningSockets {
  // One for each address that the host has here: "localhost" may have two.
  std::vector<Fd> fds;
  int port = 0;
};

// Blocks, to look the host up. The error is for users.
absl::StatusOr<ListeningSockets> ListenOn(const Address& address);

struct AcceptedSocket {
  Fd fd;
  Address client;
  Address server;
};

// Never blocks, and nor does the new socket. If its `fd` is not valid, errno says why.
AcceptedSocket AcceptFrom(int listening);

}  // namespace covey::worker
