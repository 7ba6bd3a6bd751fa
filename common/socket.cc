#include "common/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include <absl/strings/str_cat.h>

#include "common/file.h"
#include "common/loop.h"

namespace covey {

absl::StatusOr<Endpoints> Resolve(const Address& address) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
  if (error != 0) return absl::NotFoundError(gai_strerror(error));
  return Endpoints(found, freeaddrinfo);
}

namespace {

Fd SocketFor(const addrinfo& endpoint) {
  return Fd(socket(endpoint.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// 0, or the error.
int Connect(const Fd& fd, const addrinfo& endpoint, Duration patience) {
  if (connect(fd.get(), endpoint.ai_addr, endpoint.ai_addrlen) == 0) return 0;
  int error = errno;
  if (error == EINPROGRESS) {
    Event settled;
    const FdWatch watch(fd.get(), settled);
    if (!settled.Wait(Clock::now() + patience)) return ETIMEDOUT;
    socklen_t size = sizeof(error);
    getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  return error;
}

}  // namespace

absl::StatusOr<Fd> ConnectTo(const Address& address, ThreadPool& resolver, Duration patience) {
  COVEY_ASSIGN_OR_RETURN(const Endpoints endpoints, resolver.Run([&] { return Resolve(address); }));
  int error = 0;
  for (const addrinfo* endpoint = endpoints.get(); endpoint; endpoint = endpoint->ai_next) {
    Fd fd = SocketFor(*endpoint);
    const int on = 1;
    setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    error = Connect(fd, *endpoint, patience);
    if (error == 0) return fd;
  }
  return absl::UnavailableError(std::strerror(error));
}

std::optional<bool> PortAccepts(const Address& address, ThreadPool& resolver) {
  const absl::StatusOr<Endpoints> endpoints = resolver.Run([&] { return Resolve(address); });
  if (!endpoints.ok()) return std::nullopt;
  std::optional<bool> accepts = false;
  for (const addrinfo* endpoint = endpoints->get(); endpoint; endpoint = endpoint->ai_next) {
    const int error = Connect(SocketFor(*endpoint), *endpoint, std::chrono::seconds(1));
    if (error == 0) return true;
    if (error != ECONNREFUSED) accepts.reset();
  }
  return accepts;
}

}  // namespace covey
