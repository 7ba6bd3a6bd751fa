#include "common/listening.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/socket.h"

namespace covey {
namespace {

// Whatever `ulimit -n` allows, since each connection takes memory too.
constexpr int kHighestCeiling = 65'536;

struct Endpoint {
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  Address ToAddress() {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(get(), size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    Address address = {host.data(), ntohs(port())};
    // How an IPv4 client looks to a socket that takes both kinds.
    if (address.host.starts_with("::ffff:") && absl::StrContains(address.host, '.')) {
      address.host.erase(0, address.host.rfind(':') + 1);
    }
    return address;
  }

  in_port_t& port() {
    return storage.ss_family == AF_INET6 ? reinterpret_cast<sockaddr_in6*>(&storage)->sin6_port
                                         : reinterpret_cast<sockaddr_in*>(&storage)->sin_port;
  }

  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
};

Address LocalAddress(int fd) {
  Endpoint endpoint;
  getsockname(fd, endpoint.get(), &endpoint.size);
  return endpoint.ToAddress();
}

void SetOption(const Fd& fd, int level, int name, int value) {
  setsockopt(fd.get(), level, name, &value, sizeof(value));
}

absl::StatusOr<std::vector<Endpoint>> LookUp(const std::string& host) {
  COVEY_ASSIGN_OR_RETURN(const Endpoints found, Resolve({host}));
  std::vector<Endpoint> endpoints;
  for (const addrinfo* each = found.get(); each; each = each->ai_next) {
    Endpoint endpoint = {.size = each->ai_addrlen};
    std::memcpy(&endpoint.storage, each->ai_addr, each->ai_addrlen);
    const auto same = [&](Endpoint& other) {
      return other.ToAddress().host == endpoint.ToAddress().host;
    };
    if (std::ranges::none_of(endpoints, same)) endpoints.push_back(endpoint);
  }
  return endpoints;
}

// 0, or the error.
int AddListening(Endpoint endpoint, int most_unsent_bytes, ListeningSockets& sockets) {
  const int family = endpoint.storage.ss_family;
  Fd fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return errno;
  SetOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (family == AF_INET6) SetOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  // Accepted sockets inherit these.
  SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, most_unsent_bytes);
  endpoint.port() = htons(sockets.port);
  if (bind(fd.get(), endpoint.get(), endpoint.size) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return errno;
  }
  sockets.port = LocalAddress(fd.get()).port;
  sockets.fds.push_back(std::move(fd));
  return 0;
}

bool IsNotHere(int error) { return error == EADDRNOTAVAIL || error == EAFNOSUPPORT; }

absl::Status ListenError(int error) {
  if (error == EADDRINUSE) {
    return absl::UnavailableError("the port is in use; stop what uses it, or choose another port");
  }
  if (IsNotHere(error)) {
    return absl::UnavailableError(
        "this machine has no such address; choose one that it has, or 0.0.0.0 for all of them");
  }
  return absl::UnavailableError(std::strerror(error));
}

}  // namespace

absl::StatusOr<ListeningSockets> ListenOn(const Address& address, int most_unsent_bytes) {
  COVEY_ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints, LookUp(address.host));
  ListeningSockets sockets = {.port = address.port};
  for (const Endpoint& endpoint : endpoints) {
    const int error = AddListening(endpoint, most_unsent_bytes, sockets);
    if (error != 0 && !IsNotHere(error)) return ListenError(error);
  }
  if (sockets.fds.empty()) return ListenError(EADDRNOTAVAIL);
  return sockets;
}

std::vector<std::string> OwnAddresses() {
  std::vector<std::string> addresses;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return addresses;
  for (const ifaddrs* each = all; each; each = each->ifa_next) {
    const int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    Endpoint endpoint;
    std::memcpy(&endpoint.storage, each->ifa_addr,
                family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
    addresses.push_back(endpoint.ToAddress().host);
  }
  freeifaddrs(all);
  return addresses;
}

AcceptedSocket AcceptFrom(int listening) {
  Endpoint client;
  const int fd = accept4(listening, client.get(), &client.size, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd < 0) return {};
  return {Fd(fd), client.ToAddress(), LocalAddress(fd)};
}

int DescriptorCeiling() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur / 4 * 3, kHighestCeiling));
}

std::string WhyNoConnection() {
  const int ceiling = DescriptorCeiling();
  return absl::StrCat(kDaemonIsFull, "it takes no connection while it has ", ceiling,
                      " connections and files open; try again later",
                      ceiling < kHighestCeiling ? ", or start it with a higher `ulimit -n`" : "");
}

}  // namespace covey
