#pragma once

#include <memory>
#include <string>

#include <grpcpp/security/server_credentials.h>

namespace covey {

// Plaintext credentials that refuse, with UNAUTHENTICATED, each call that lacks the header
// "authorization: Bearer TOKEN". They stand before every service, gRPC's own too, so no method can
// forget the check.
std::shared_ptr<grpc::ServerCredentials> TokenGuard(std::string token);

}  // namespace covey
