#include "head/web/web_server.h"

#include <sys/socket.h>

#include <array>
#include <optional>

#include "common/http/http_server.h"
#include "common/tunnel/tunnels.h"
#include "head/web/site.h"

namespace covey::head {
namespace {

// A browser opens six. The head's descriptors and memory are for its workers.
constexpr HttpCapacity kWebCapacity = {.connections = 256, .buffered_bytes = 512 << 20};

// Some more, so that those past the capacity are told so.
constexpr size_t kMostTlsConnections = kWebCapacity.connections + 64;

v1::HttpOptions WebLimits() {
  v1::HttpOptions limits;
  limits.set_max_header_bytes(32 << 10);
  limits.set_max_body_bytes(16 << 10);
  limits.set_slow_client_timeout_s(10);
  limits.set_keep_alive_timeout_s(90);
  return limits;
}

class SiteServer final : public WebServer, HttpServer::Backend {
 public:
  SiteServer(WebSource& source, std::shared_ptr<const Keyring> keyring)
      : keyring_(std::move(keyring)), site_(source, *keyring_) {
    http_->SetLimits(WebLimits());
  }

  ~SiteServer() override {
    closing_ = true;
    site_.Close();
  }

  void Adopt(AcceptedSocket socket, bool is_tls) override {
    if (is_tls && !TakeTlsOff(socket.fd)) return;
    const bool is_safe = is_tls || socket.client.IsLoopback();
    http_->Adopt(std::move(socket), is_safe ? nullptr : &exposed_);
  }

  absl::StatusOr<Address> ListenOnLoopback(int port) override {
    v1::HttpOptions options = WebLimits();
    options.set_host("127.0.0.1");
    options.set_port(port);
    COVEY_ASSIGN_OR_RETURN(const std::string address, http_->Listen(options));
    return ParseAddress(address, 0);
  }

  std::string NewTicket() override {
    return site_.passes().TicketFor(keyring_->tokens().current, Clock::now()).value();
  }

 private:
  // Puts in its place a socket that has the same traffic in plaintext. False if there is no room.
  bool TakeTlsOff(Fd& fd) {
    std::array<int, 2> ends{};
    if (tunnels_.size() >= kMostTlsConnections ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
      return false;
    }
    if (!tls_) tls_.emplace(keyring_->identity());
    tunnels_.Join(tls_->Accept(std::exchange(fd, Fd(ends[0]))), Stream(Fd(ends[1])));
    return true;
  }

  // HttpServer::Backend.
  std::optional<internal::HttpPiece> Screen(const internal::HttpRequest& request) override {
    return site_.Screen(request);
  }

  void Submit(uint64_t ticket, internal::HttpRequest request, std::string body) override {
    internal::HttpPiece answer = site_.Answer(request, std::move(body));
    if (!closing_) http_->OnPiece(ticket, std::move(answer), /*is_last=*/true);
  }

  // An answer is one piece, which Submit gives before it returns.
  void Abandon(uint64_t /*ticket*/) override {}
  void Credit(uint64_t /*ticket*/, uint64_t /*bytes*/) override {}

  // Not even the page is sent, since its user would type the token into it.
  const HttpRefusal exposed_ = {
      403,
      "plaintext is for loopback only: use https://, or `covey dashboard --head ADDRESS`. If this "
      "request carried the token, replace it with `covey rotate-token`"};

  const std::shared_ptr<const Keyring> keyring_;
  Site site_;
  bool closing_ = false;
  std::optional<TlsAcceptor> tls_;
  Tunnels tunnels_;
  const std::unique_ptr<HttpServer> http_ = HttpServer::Create(*this, kWebCapacity);
};

}  // namespace

std::unique_ptr<WebServer> WebServer::Create(WebSource& source,
                                             std::shared_ptr<const Keyring> keyring) {
  return std::make_unique<SiteServer>(source, std::move(keyring));
}

}  // namespace covey::head
