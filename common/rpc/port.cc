#include "common/rpc/port.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <spdlog/spdlog.h>

namespace covey {
namespace {

// For a client's first bytes, and then again for the handshakes of TLS and HTTP/2.
constexpr Duration kLongestSilence = std::chrono::seconds(10);

// One more closes the oldest, so that those who say nothing cannot keep out those who do.
size_t MostSilentClients() { return std::clamp(DescriptorCeiling() / 8, 1, 2048); }

// So many at a time are kept for so long, to be told why. Others are just closed.
size_t MostTurnedAway() { return std::min(DescriptorCeiling() / 16, 64); }
constexpr Duration kTimeToTurnAway = std::chrono::seconds(5);

constexpr Duration kWarningInterval = std::chrono::minutes(1);

// gRPC pings no client that has no call open, and one whose host has vanished closes nothing.
constexpr int kIdleSecondsBeforeProbe = 300;

// For when the process is out of descriptors, of which no event tells the end.
constexpr Duration kAcceptRetry = std::chrono::milliseconds(100);

absl::StatusOr<ListeningSockets> ListenOnBothFamilies(const Address& address) {
  if (!address.IsWildcard()) return ListenOn(address);
  absl::StatusOr<ListeningSockets> both = ListenOn({"::", address.port});
  if (both.ok()) return both;
  return ListenOn({"0.0.0.0", address.port});
}

bool HasEvents(int fd, int16_t events) {
  pollfd interest = {.fd = fd, .events = events};
  return poll(&interest, 1, 0) != 0;
}

void WatchForVanishing(int fd, Duration patience) {
  const auto set = [fd](int level, int name, int value) {
    setsockopt(fd, level, name, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, ToMillis(patience));
  set(IPPROTO_TCP, TCP_KEEPIDLE, kIdleSecondsBeforeProbe);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const Address& address,
                                                 const std::shared_ptr<const Keyring>& keyring,
                                                 Duration patience, grpc::ServerBuilder& builder) {
  COVEY_ASSIGN_OR_RETURN(ListeningSockets sockets, ListenOnBothFamilies(address));
  std::unique_ptr<Port> port(new Port(address.host, std::move(sockets), patience));
  for (const Wire wire : {Wire::kTls, Wire::kLoopback, Wire::kExposed}) {
    if (wire == Wire::kTls && keyring->identity().key.empty()) continue;
    for (const bool turned_away : {false, true}) {
      port->acceptors_[{wire, turned_away}] = builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          TokenGuard(keyring, wire, turned_away));
    }
  }
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             static_cast<int>(ToMillis(kLongestSilence)));
  port->StartAccepting();
  return port;
}

Port::~Port() { StopAccepting(); }

absl::Status Port::MoveTo(const std::string& host) {
  if (host == host_) return absl::OkStatus();
  StopAccepting();
  sockets_.fds.clear();  // One address of a port cannot be listened on beside all of them.
  absl::StatusOr<ListeningSockets> sockets = ListenOnBothFamilies({host, number()});
  absl::Status status = sockets.status();
  if (status.ok()) {
    host_ = host;
  } else {
    sockets = ListenOnBothFamilies({host_, number()});
  }
  if (sockets.ok()) sockets_ = *std::move(sockets);
  StartAccepting();
  return status;
}

void Port::StartAccepting() {
  closing_ = false;
  for (const Fd& fd : sockets_.fds) fibers_.Spawn([this, &fd] { AcceptAll(fd.get()); });
}

void Port::StopAccepting() {
  closing_ = true;
  for (Waits* waits : {&doors_, &silent_, &turned_away_}) {
    while (!waits->empty()) EndOldest(*waits);
  }
  fibers_.Join();
}

void Port::EndOldest(Waits& waits) { waits.extract(waits.begin()).mapped()->Notify(); }

void Port::Await(Waits& waits, int fd, absl::FunctionRef<bool()> ready, Instant deadline) {
  if (closing_) return;
  Event event;
  const FdWatch watch(fd, event);
  const uint64_t wait = ++last_wait_;
  waits[wait] = &event;
  // A watch tells of every kind of change.
  while (event.Wait(deadline) && waits.contains(wait) && !ready()) continue;
  waits.erase(wait);
}

void Port::Await(Waits& waits, int fd, int16_t events, Instant deadline) {
  Await(waits, fd, [&] { return HasEvents(fd, events); }, deadline);
}

void Port::AcceptAll(int listening) {
  Event pause;
  while (!closing_) {
    AcceptedSocket socket = AcceptFrom(listening);
    if (socket.fd.valid()) {
      fibers_.Spawn([this, socket = std::move(socket)]() mutable { HandOver(std::move(socket)); });
      Yield();
    } else if (errno == EAGAIN) {
      Await(doors_, listening, POLLIN, kNever);
    } else {
      pause.Wait(Clock::now() + kAcceptRetry);
    }
  }
}

std::optional<Opening> Port::AwaitOpening(int fd) {
  std::optional<Opening> opening;
  const auto is_settled = [&] {
    const bool has_hung_up = HasEvents(fd, POLLRDHUP);
    std::string bytes(kLongestOpening, '\0');
    bytes.resize(std::max<ssize_t>(recv(fd, bytes.data(), bytes.size(), MSG_PEEK), 0));
    opening = ReadOpening(bytes);
    return opening || has_hung_up;
  };
  if (is_settled()) return opening;
  if (silent_.size() >= MostSilentClients()) EndOldest(silent_);
  Await(silent_, fd, is_settled, Clock::now() + kLongestSilence);
  if (!opening) is_settled();
  return opening;
}

void Port::HandOver(AcceptedSocket socket) {
  const int fd = socket.fd.get();
  const std::optional<Opening> opening = AwaitOpening(fd);
  if (closing_ || !opening) return;
  const Wire plain = socket.client.IsLoopback() ? Wire::kLoopback : Wire::kExposed;
  const Wire wire = opening->is_tls ? Wire::kTls : plain;
  if (!acceptors_.contains({wire, false})) return;
  WatchForVanishing(fd, patience_);
  if (opening->is_http1 && take_http_) {
    if (fd < DescriptorCeiling()) take_http_(std::move(socket), opening->is_tls);
    return;
  }
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
  connection.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (connection.fd < 0) return;
  if (connection.fd < DescriptorCeiling()) {
    return acceptors_.at({wire, false})->HandleNewConnection(&connection);
  }

  if (const Instant now = Clock::now(); now >= next_warning_) {
    next_warning_ = now + kWarningInterval;
    spdlog::warn("turned away a client at {}: {}", socket.client.host, WhyNoConnection());
  }
  if (turned_away_.size() >= MostTurnedAway()) {
    close(connection.fd);
    return;
  }
  acceptors_.at({wire, true})->HandleNewConnection(&connection);
  Await(turned_away_, fd, POLLRDHUP, Clock::now() + kTimeToTurnAway);
  // Or the client would keep it, and be refused for good.
  shutdown(fd, SHUT_RDWR);
}

}  // namespace covey
