#pragma once

#include <memory>

#include <grpcpp/security/server_credentials.h>

#include "common/rpc/keyring.h"

namespace covey {

// How a connection came.
enum class Wire { kTls, kLoopback, kExposed };

// Credentials that refuse, with UNAUTHENTICATED, each call that lacks the header
// "authorization: Bearer TOKEN", and each that is kExposed: in plaintext beyond loopback. They
// stand before every service, gRPC's own too, so no method can forget the check. kTls needs an
// identity. If the connection is `turned_away`, the other calls get UNAVAILABLE, which says that
// there is no room for it.
std::shared_ptr<grpc::ServerCredentials> TokenGuard(std::shared_ptr<const Keyring> keyring,
                                                    Wire wire, bool turned_away);

}  // namespace covey
