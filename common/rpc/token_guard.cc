#include "common/rpc/token_guard.h"

#include <span>

#include <grpc/grpc_security.h>

#include "common/check.h"
#include "common/listening.h"
#include "common/rpc/bearer.h"

namespace covey {
namespace {

absl::string_view View(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

struct Checker {
  // Null if the call may go on.
  const char* Refusal(std::span<const grpc_metadata> headers) const {
    if (wire == Wire::kExposed) {
      return "plaintext is for loopback only: connect with TLS, to an address that is not a "
             "loopback one. If this call carried the token, replace it with `covey rotate-token`";
    }
    for (const grpc_metadata& header : headers) {
      if (View(header.key) != "authorization") continue;
      if (const std::optional<absl::string_view> given = BearerOf(View(header.value))) {
        return Accepts(*keyring, *given) ? nullptr : "the token is wrong";
      }
    }
    return "there is no token: send the header \"authorization: Bearer TOKEN\"";
  }

  void Decide(std::span<const grpc_metadata> headers, grpc_process_auth_metadata_done_cb done,
              void* call) const {
    const auto end = [&](grpc_status_code code, const char* why) {
      done(call, nullptr, 0, nullptr, 0, code, why);
    };
    if (const char* refusal = Refusal(headers)) return end(GRPC_STATUS_UNAUTHENTICATED, refusal);
    if (turned_away) return end(GRPC_STATUS_UNAVAILABLE, WhyNoConnection().c_str());
    end(GRPC_STATUS_OK, nullptr);
  }

  std::shared_ptr<const Keyring> keyring;
  Wire wire;
  bool turned_away;
};

// gRPC's C++ layer allows a metadata processor only with TLS. Its C core allows one on any port.
class Guard final : public grpc::ServerCredentials {
 public:
  explicit Guard(Checker checker) : checker_(std::move(checker)) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {
    Crash("the token guard has its own processor");
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const grpc_auth_metadata_processor processor = {
        .process =
            [](void* checker, grpc_auth_context*, const grpc_metadata* headers, size_t count,
               grpc_process_auth_metadata_done_cb done, void* call) {
              static_cast<Checker*>(checker)->Decide({headers, count}, done, call);
            },
        .destroy = [](void* checker) { delete static_cast<Checker*>(checker); },
        .state = new Checker(checker_)};
    grpc_server_credentials* credentials =
        checker_.wire == Wire::kTls
            ? grpc_ssl_server_credentials_create_with_options(
                  grpc_ssl_server_credentials_create_options_using_config_fetcher(
                      GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE, &Guard::FetchIdentity, this))
            : grpc_insecure_server_credentials_create();
    grpc_server_credentials_set_auth_metadata_processor(credentials, processor);
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  // gRPC asks before each handshake, and never twice at once.
  static grpc_ssl_certificate_config_reload_status FetchIdentity(
      void* self, grpc_ssl_server_certificate_config** config) {
    Guard& guard = *static_cast<Guard*>(self);
    Identity identity = guard.checker_.keyring->identity();
    if (identity == guard.shown_) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    guard.shown_ = std::move(identity);
    const grpc_ssl_pem_key_cert_pair pair = {guard.shown_.key.c_str(),
                                             guard.shown_.certificates.c_str()};
    // It insists on roots for clients' certificates, though it asks for none.
    *config = grpc_ssl_server_certificate_config_create(pair.cert_chain, &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Checker checker_;
  Identity shown_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> TokenGuard(std::shared_ptr<const Keyring> keyring,
                                                    Wire wire, bool turned_away) {
  return std::make_shared<Guard>(Checker{std::move(keyring), wire, turned_away});
}

}  // namespace covey
