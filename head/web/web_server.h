#pragma once

#include <memory>
#include <string>

#include "common/address.h"
#include "common/listening.h"
#include "common/rpc/keyring.h"
#include "head/web/source.h"

namespace covey::head {

// Serves the dashboard and /metrics: in TLS to anyone, and in plaintext to loopback alone. Create,
// use and destroy it on one loop. The process must ignore SIGPIPE.
class WebServer {
 public:
  // `source` must outlive this.
  static std::unique_ptr<WebServer> Create(WebSource& source,
                                           std::shared_ptr<const Keyring> keyring);

  // Closes every connection, and waits for the answers that are being made.
  virtual ~WebServer() = default;

  // Takes a connection of a port that it shares with gRPC. With TLS, the keyring has an identity.
  virtual void Adopt(AcceptedSocket socket, bool is_tls) = 0;

  // Opens a port of its own on loopback. With 0 it picks a free one.
  virtual absl::StatusOr<Address> ListenOnLoopback(int port) = 0;

  // For a link: see Passes.
  virtual std::string NewTicket() = 0;
};

}  // namespace covey::head
