#pragma once

#include <map>
#include <memory>

#include <grpcpp/server_builder.h>

#include "common/listening.h"
#include "common/loop.h"
#include "common/rpc/token_guard.h"

namespace covey {

// A gRPC server's one port, which takes TLS from anywhere and plaintext from loopback. A port of
// gRPC's own can take only one kind, so this accepts each connection itself, looks at its first
// byte, and hands it over. Used on one loop.
class Port {
 public:
  // It takes TLS if the keyring has an identity by now. `builder` must have started its server
  // before the calling fiber next waits. A client that acknowledges nothing for `patience` is gone.
  static absl::StatusOr<std::unique_ptr<Port>> Open(const Address& address,
                                                    const std::shared_ptr<const Keyring>& keyring,
                                                    Duration patience,
                                                    grpc::ServerBuilder& builder);

  // Stops listening. What it has handed over stays open.
  ~Port();

  int number() const { return sockets_.port; }

  // Listens at `host` from now on, with the same number. What it has handed over stays open. If it
  // fails, it listens where it did.
  absl::Status MoveTo(const std::string& host);

 private:
  Port(std::string host, ListeningSockets sockets, Duration patience)
      : host_(std::move(host)), sockets_(std::move(sockets)), patience_(patience) {}

  void StartAccepting();
  void StopAccepting();

  // Waits until `fd` changes, the deadline comes or this is closing.
  void Await(int fd, Instant deadline);
  void AcceptAll(int listening);
  void HandOver(AcceptedSocket socket);

  std::string host_;
  ListeningSockets sockets_;
  const Duration patience_;
  std::map<Wire, std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor>> acceptors_;
  std::map<int, Event> waiting_;
  bool closing_ = false;
  FiberGroup fibers_;
};

}  // namespace covey
