#include "common/rpc/trust.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/rpc/certificates.h"

namespace covey {
namespace {

namespace tls = grpc::experimental;

// gRPC passes a verifier's refusal on only as text, in the error of each call.
constexpr char kNoPin[] = "there is no pin";
constexpr char kOtherKey[] = "the key does not match the pin";

// OpenSSL's words for an answer that is not TLS.
constexpr char kNotTls[] = "wrong version number";

class PinVerifier final : public tls::ExternalCertificateVerifier {
 public:
  explicit PinVerifier(std::string pin) : pin_(std::move(pin)) {}

  // The handshake has shown by now that the server holds the certificate's key.
  bool Verify(tls::TlsCustomVerificationCheckRequest* request,
              std::function<void(grpc::Status)> /*later*/, grpc::Status* verdict) override {
    const grpc::string_ref certificate = request->peer_cert();
    if (pin_.empty()) {
      *verdict = {grpc::UNAUTHENTICATED, kNoPin};
    } else if (PinOf({certificate.data(), certificate.size()}) != pin_) {
      *verdict = {grpc::UNAUTHENTICATED, kOtherKey};
    } else {
      *verdict = grpc::Status::OK;
    }
    return true;
  }

  void Cancel(tls::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  const std::string pin_;
};

}  // namespace

std::shared_ptr<grpc::ChannelCredentials> TlsCredentials(const Trust& trust) {
  if (!trust.authority.empty()) return grpc::SslCredentials({.pem_root_certs = trust.authority});
  // Given no root, gRPC would load all of the system's, and fail on a host that has none.
  static const std::string& unused_root = *new std::string(MakeAuthority().certificates);
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(
      std::make_shared<tls::StaticDataCertificateProvider>(unused_root));
  options.watch_root_certs();
  // The pin takes the place of the chain and of the host's name.
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(
      tls::ExternalCertificateVerifier::Create<PinVerifier>(trust.pin));
  return tls::TlsCredentials(options);
}

absl::Status CheckTrusted(const std::string& address, absl::string_view error) {
  const auto refusal = [&](absl::string_view cause, absl::string_view way_out) {
    return absl::PermissionDeniedError(
        absl::StrCat("no token was sent to ", address, ": ", cause, "; ", way_out));
  };
  constexpr char kUseJoinString[] =
      "set COVEY_TOKEN to the join string of the head there, whose file it names when it starts";
  if (absl::StrContains(error, kNoPin)) {
    return refusal("beyond loopback, only a join string can tell a head from an impostor",
                   kUseJoinString);
  }
  if (absl::StrContains(error, kOtherKey)) {
    return refusal("its certificate is not the one that the join string pins",
                   absl::StrCat("check the address, or ", kUseJoinString));
  }
  if (absl::StrContains(error, kNotTls)) {
    return refusal("it does not speak TLS", "check the address, or upgrade the head there");
  }
  return absl::OkStatus();
}

}  // namespace covey
