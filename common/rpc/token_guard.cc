#include "common/rpc/token_guard.h"

#include <openssl/crypto.h>

#include <span>

#include <absl/strings/match.h>
#include <grpc/grpc_security.h>

#include "common/check.h"

namespace covey {
namespace {

absl::string_view View(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

// Null if the call may go on.
const char* Refusal(std::span<const grpc_metadata> headers, const std::string& token) {
  constexpr absl::string_view kScheme = "Bearer ";
  for (const grpc_metadata& header : headers) {
    absl::string_view value = View(header.value);
    if (View(header.key) != "authorization" || !absl::StartsWithIgnoreCase(value, kScheme))
      continue;
    value.remove_prefix(kScheme.size());
    const bool right = value.size() == token.size() &&
                       CRYPTO_memcmp(value.data(), token.data(), token.size()) == 0;
    return right ? nullptr : "the token is wrong";
  }
  return "there is no token: send the header \"authorization: Bearer TOKEN\"";
}

// gRPC's C++ layer allows a metadata processor only with TLS. Its C core allows one on any port.
class Guard final : public grpc::ServerCredentials {
 public:
  explicit Guard(std::string token) : token_(std::move(token)) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {
    Crash("the token guard has its own processor");
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const grpc_auth_metadata_processor processor = {
        .process =
            [](void* token, grpc_auth_context*, const grpc_metadata* headers, size_t count,
               grpc_process_auth_metadata_done_cb done, void* call) {
              const char* refusal = Refusal({headers, count}, *static_cast<std::string*>(token));
              done(call, nullptr, 0, nullptr, 0,
                   refusal ? GRPC_STATUS_UNAUTHENTICATED : GRPC_STATUS_OK, refusal);
            },
        .destroy = [](void* token) { delete static_cast<std::string*>(token); },
        .state = new std::string(token_)};
    grpc_server_credentials* credentials = grpc_insecure_server_credentials_create();
    grpc_server_credentials_set_auth_metadata_processor(credentials, processor);
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  std::string token_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> TokenGuard(std::string token) {
  return std::make_shared<Guard>(std::move(token));
}

}  // namespace covey
