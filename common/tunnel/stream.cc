#include "common/tunnel/stream.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "common/check.h"
#include "common/loop.h"
#include "common/socket.h"

namespace covey {
namespace {

using Tls = std::unique_ptr<SSL, FreeTls>;
using TlsContext = std::unique_ptr<SSL_CTX, FreeTls>;
using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

// To connect, and again for the handshake.
constexpr Duration kLongestDial = std::chrono::seconds(10);

TlsContext NewContext(const SSL_METHOD* method) {
  TlsContext context(SSL_CTX_new(method));
  COVEY_CHECK(context != nullptr);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  // HTTP says itself where a message ends.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  return context;
}

Tls NewTls(SSL_CTX* context, const Fd& fd) {
  Tls tls(SSL_new(context));
  COVEY_CHECK(tls && SSL_set_fd(tls.get(), fd.get()));
  return tls;
}

Bio BioOver(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

bool IsOnlyWaiting(const SSL* tls, int result) {
  const int error = SSL_get_error(tls, result);
  // gRPC and other connections use the same thread's queue of errors.
  ERR_clear_error();
  return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

absl::Status ShakeHands(SSL* tls, const Fd& fd) {
  Event changed;
  const FdWatch watch(fd.get(), changed);
  const Instant deadline = Clock::now() + kLongestDial;
  do {
    ERR_clear_error();
    const int result = SSL_connect(tls);
    if (result == 1) return absl::OkStatus();
    if (!IsOnlyWaiting(tls, result)) return absl::UnavailableError("its TLS handshake failed");
  } while (changed.Wait(deadline));
  return absl::UnavailableError("it does not answer");
}

std::string PinOfPeer(const SSL* tls) {
  const X509* certificate = SSL_get0_peer_certificate(tls);
  const Bio out(BIO_new(BIO_s_mem()), BIO_free);
  if (!certificate || !PEM_write_bio_X509(out.get(), certificate)) return "";
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(out.get(), &text);
  return PinOf({text, size});
}

}  // namespace

void FreeTls::operator()(SSL* tls) const { SSL_free(tls); }

void FreeTls::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }

Stream::Stream(Fd fd, Tls tls) : fd_(std::move(fd)), tls_(std::move(tls)) {}

std::optional<size_t> Stream::Read(absl::Span<char> buffer) {
  if (!tls_) return Outcome(recv(fd(), buffer.data(), buffer.size(), 0));
  if (tls_has_failed_) return std::nullopt;
  ERR_clear_error();
  return Outcome(SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size())));
}

std::optional<size_t> Stream::Write(absl::string_view bytes) {
  if (!tls_) return Outcome(send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
  if (tls_has_failed_) return std::nullopt;
  ERR_clear_error();
  return Outcome(SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size())));
}

std::optional<size_t> Stream::Outcome(ssize_t result) {
  if (result > 0) return result;
  if (!tls_) return result < 0 && errno == EAGAIN ? std::optional<size_t>(0) : std::nullopt;
  if (SSL_get_error(tls_.get(), static_cast<int>(result)) == SSL_ERROR_ZERO_RETURN) {
    return std::nullopt;
  }
  if (IsOnlyWaiting(tls_.get(), static_cast<int>(result))) return 0;
  tls_has_failed_ = true;
  return std::nullopt;
}

void Stream::EndOutput() {
  if (tls_ && !tls_has_failed_ && SSL_is_init_finished(tls_.get())) {
    SSL_shutdown(tls_.get());
    ERR_clear_error();
  }
  shutdown(fd(), SHUT_WR);
}

TlsAcceptor::TlsAcceptor(const Identity& identity) : context_(NewContext(TLS_server_method())) {
  const Bio chain = BioOver(identity.certificates);
  const auto next = [&] { return PEM_read_bio_X509(chain.get(), nullptr, nullptr, nullptr); };
  X509* own = next();
  EVP_PKEY* key = PEM_read_bio_PrivateKey(BioOver(identity.key).get(), nullptr, nullptr, nullptr);
  COVEY_CHECK(SSL_CTX_use_cert_and_key(context_.get(), own, key, nullptr, /*override=*/1));
  X509_free(own);
  EVP_PKEY_free(key);
  while (X509* issuer = next()) COVEY_CHECK(SSL_CTX_add0_chain_cert(context_.get(), issuer));
  ERR_clear_error();
}

Stream TlsAcceptor::Accept(Fd fd) const {
  Tls tls = NewTls(context_.get(), fd);
  SSL_set_accept_state(tls.get());
  return Stream(std::move(fd), std::move(tls));
}

absl::StatusOr<Stream> DialHead(const Address& address, const std::string& pin,
                                ThreadPool& resolver) {
  const std::string context = "cannot reach the head at " + address.ToString();
  absl::StatusOr<Fd> fd = ConnectTo(address, resolver, kLongestDial);
  COVEY_RETURN_IF_ERROR(WithContext(fd.status(), context));
  if (address.IsLoopback() || address.IsWildcard()) return Stream(*std::move(fd));

  // The pin takes the place of the chain and of the host's name.
  Tls tls = NewTls(NewContext(TLS_client_method()).get(), *fd);
  COVEY_RETURN_IF_ERROR(WithContext(ShakeHands(tls.get(), *fd), context));
  if (pin.empty() || PinOfPeer(tls.get()) != pin) {
    return absl::PermissionDeniedError(
        "nothing was sent to " + address.ToString() +
        ": its certificate is not the one that the join string pins");
  }
  return Stream(*std::move(fd), std::move(tls));
}

}  // namespace covey
