#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include <absl/functional/function_ref.h>
#include <grpcpp/server_builder.h>

#include "common/listening.h"
#include "common/loop.h"
#include "common/rpc/opening.h"
#include "common/rpc/token_guard.h"

namespace covey {

// A gRPC server's one port, which takes TLS from anywhere and plaintext from loopback. A port of
// gRPC's own can take only one kind, so this accepts each connection itself, looks at its first
// bytes, and hands it over. One that comes past DescriptorCeiling is only told so, and one that
// stays silent is closed. Used on one loop.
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

  // See Server.
  void ShareWithHttp(std::function<void(AcceptedSocket, bool is_tls)> take) {
    take_http_ = std::move(take);
  }

 private:
  Port(std::string host, ListeningSockets sockets, Duration patience)
      : host_(std::move(host)), sockets_(std::move(sockets)), patience_(patience) {}

  void StartAccepting();
  void StopAccepting();

  // The oldest is first.
  using Waits = std::map<uint64_t, Event*>;

  static void EndOldest(Waits& waits);

  // Waits among `waits`, until a change to `fd` makes `ready` true, the deadline comes or it is
  // ended.
  void Await(Waits& waits, int fd, absl::FunctionRef<bool()> ready, Instant deadline);

  // Likewise, for one of poll's `events`.
  void Await(Waits& waits, int fd, int16_t events, Instant deadline);
  void AcceptAll(int listening);

  // Nothing if the client hangs up, or is silent for too long.
  std::optional<Opening> AwaitOpening(int fd);
  void HandOver(AcceptedSocket socket);

  std::string host_;
  ListeningSockets sockets_;
  const Duration patience_;

  // By the wire, and whether they are for clients that are turned away.
  std::map<std::pair<Wire, bool>, std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor>>
      acceptors_;
  std::function<void(AcceptedSocket, bool is_tls)> take_http_;
  Waits doors_;
  Waits silent_;
  Waits turned_away_;
  uint64_t last_wait_ = 0;
  Instant next_warning_;
  bool closing_ = false;
  FiberGroup fibers_;
};

}  // namespace covey
