#include "common/rpc/port.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

namespace covey {
namespace {

constexpr char kTlsHandshake = 0x16;

// Past either, a client that has said nothing is taken to speak what is usual where it comes from.
constexpr Duration kLongestSilence = std::chrono::seconds(5);
constexpr size_t kMostSilentClients = 256;

// For when the process is out of descriptors, of which no event tells the end.
constexpr Duration kAcceptRetry = std::chrono::milliseconds(100);

absl::StatusOr<ListeningSockets> ListenOnBothFamilies(const Address& address) {
  if (!address.IsWildcard()) return ListenOn(address);
  absl::StatusOr<ListeningSockets> both = ListenOn({"::", address.port});
  if (both.ok()) return both;
  return ListenOn({"0.0.0.0", address.port});
}

}  // namespace

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const Address& address,
                                                 const std::shared_ptr<const Keyring>& keyring,
                                                 Duration patience, grpc::ServerBuilder& builder) {
  COVEY_ASSIGN_OR_RETURN(ListeningSockets sockets, ListenOnBothFamilies(address));
  std::unique_ptr<Port> port(new Port(address.host, std::move(sockets), patience));
  for (const Wire wire : {Wire::kTls, Wire::kLoopback, Wire::kExposed}) {
    if (wire == Wire::kTls && keyring->identity().key.empty()) continue;
    port->acceptors_[wire] = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        TokenGuard(keyring, wire));
  }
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
  for (auto& [fd, event] : waiting_) event.Notify();
  fibers_.Join();
}

void Port::Await(int fd, Instant deadline) {
  if (closing_) return;
  {
    Event& event = waiting_[fd];
    const FdWatch watch(fd, event);
    pollfd readable = {.fd = fd, .events = POLLIN};
    // A watch also tells that a socket can be written to.
    while (event.Wait(deadline) && !closing_ && poll(&readable, 1, 0) == 0) continue;
  }
  waiting_.erase(fd);
}

void Port::AcceptAll(int listening) {
  Event pause;
  while (!closing_) {
    AcceptedSocket socket = AcceptFrom(listening);
    if (socket.fd.valid()) {
      fibers_.Spawn([this, socket = std::move(socket)]() mutable { HandOver(std::move(socket)); });
      Yield();
    } else if (errno == EAGAIN) {
      Await(listening, kNever);
    } else {
      pause.Wait(Clock::now() + kAcceptRetry);
    }
  }
}

void Port::HandOver(AcceptedSocket socket) {
  const int fd = socket.fd.get();
  const bool is_local = socket.client.IsLoopback();
  char first = is_local ? '\0' : kTlsHandshake;
  if (acceptors_.contains(Wire::kTls) && recv(fd, &first, 1, MSG_PEEK) < 0 &&
      waiting_.size() < kMostSilentClients) {
    Await(fd, Clock::now() + kLongestSilence);
    recv(fd, &first, 1, MSG_PEEK);
  }
  const Wire plain = is_local ? Wire::kLoopback : Wire::kExposed;
  const auto acceptor = acceptors_.find(first == kTlsHandshake ? Wire::kTls : plain);
  if (closing_ || acceptor == acceptors_.end()) return;
  const int patience_ms = ToMillis(patience_);
  setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &patience_ms, sizeof(patience_ms));
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
  connection.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (connection.fd >= 0) acceptor->second->HandleNewConnection(&connection);
}

}  // namespace covey
