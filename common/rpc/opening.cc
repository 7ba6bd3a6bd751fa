#include "common/rpc/opening.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "common/check.h"

namespace covey {
namespace {

constexpr char kTlsHandshake = 0x16;

// Ends the handshake, once it has noted whether the client takes HTTP/1.1.
int NoteProtocols(SSL* ssl, int* /*alert*/, void* /*unused*/) {
  const unsigned char* list = nullptr;
  size_t size = 0;
  const bool offers_any = SSL_client_hello_get0_ext(
      ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &list, &size);
  // Each name follows its length.
  *static_cast<std::optional<bool>*>(SSL_get_app_data(ssl)) =
      !offers_any || absl::StrContains({reinterpret_cast<const char*>(list), size}, "\x08http/1.");
  return SSL_CLIENT_HELLO_ERROR;
}

// Nothing if the client's hello is not whole yet.
std::optional<bool> HelloTakesHttp1(absl::string_view bytes) {
  static SSL_CTX* const context = [] {
    SSL_CTX* made = SSL_CTX_new(TLS_server_method());
    COVEY_CHECK(made != nullptr);
    SSL_CTX_set_client_hello_cb(made, NoteProtocols, nullptr);
    return made;
  }();
  std::optional<bool> takes;
  SSL* ssl = SSL_new(context);
  COVEY_CHECK(ssl != nullptr);
  SSL_set_app_data(ssl, &takes);
  BIO* input = BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size()));
  BIO_set_mem_eof_return(input, -1);
  SSL_set_bio(ssl, input, BIO_new(BIO_s_null()));
  ERR_clear_error();
  const bool wants_more = SSL_get_error(ssl, SSL_accept(ssl)) == SSL_ERROR_WANT_READ;
  SSL_free(ssl);
  ERR_clear_error();
  if (wants_more && bytes.size() < kLongestOpening) return std::nullopt;
  return takes.value_or(false);
}

}  // namespace

std::optional<Opening> ReadOpening(absl::string_view bytes) {
  // HTTP/2 begins with "PRI", and HTTP/1 with a method such as "POST".
  if (bytes.empty() || bytes == "P" || bytes == "PR") return std::nullopt;
  if (bytes.front() != kTlsHandshake) {
    return Opening{.is_http1 =
                       absl::ascii_isupper(bytes.front()) && !absl::StartsWith(bytes, "PRI")};
  }
  const std::optional<bool> takes_http1 = HelloTakesHttp1(bytes);
  if (!takes_http1) return std::nullopt;
  return Opening{.is_tls = true, .is_http1 = *takes_http1};
}

}  // namespace covey
