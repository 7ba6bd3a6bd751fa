// A server whose backend the test plays, and clients on loopback. All of it runs on one loop.

#pragma once

#include <netdb.h>
#include <sys/socket.h>

#include <cerrno>
#include <map>
#include <memory>
#include <set>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/address.h"
#include "common/check.h"
#include "common/file.h"
#include "common/http/http_server.h"
#include "common/http/response_framer.h"
#include "common/loop.h"
#include "common/serve_options.h"
#include "tests/support/proto.h"

namespace covey {

inline void RunUntil(absl::FunctionRef<bool()> condition) {
  const Instant deadline = Clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    COVEY_CHECK(Clock::now() < deadline);
    Condition().Wait(Clock::now() + std::chrono::microseconds(100));
  }
}

class TestClient {
 public:
  explicit TestClient(const Address& server) {
    const addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    COVEY_CHECK(
        getaddrinfo(server.host.c_str(), absl::StrCat(server.port).c_str(), &hints, &found) == 0);
    fd_ = Fd(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(fd_.get(), found->ai_addr, found->ai_addrlen) != 0) fd_ = Fd();
    freeaddrinfo(found);
  }

  bool connected() const { return fd_.valid(); }

  TestClient& Send(absl::string_view bytes) {
    RunUntil([&] {
      const ssize_t count =
          send(fd_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      COVEY_CHECK(count >= 0 || errno == EAGAIN);
      if (count > 0) bytes.remove_prefix(count);
      return bytes.empty();
    });
    return *this;
  }

  void ShutOwnSide() { shutdown(fd_.get(), SHUT_WR); }
  void HangUp() { fd_ = Fd(); }

  // Up to the end of `mark`. The connection's end reads as "<closed>" or "<reset>", and is a mark.
  std::string Read(absl::string_view mark = "<closed>") {
    RunUntil([&] { return absl::StrContains(received_, mark) || !ReceiveSome(); });
    const size_t at = received_.find(std::string(mark));
    std::string taken = received_.substr(0, at == std::string::npos ? at : at + mark.size());
    received_.erase(0, taken.size());
    return taken;
  }

 private:
  bool ReceiveSome() {
    std::string bytes(1 << 20, '\0');
    const ssize_t count = recv(fd_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return true;
    received_ += count > 0 ? bytes.substr(0, count) : count == 0 ? "<closed>" : "<reset>";
    return count > 0;
  }

  Fd fd_;
  std::string received_;
};

// It declines /full, keeps /held for the test to answer, and answers the rest "PATH BODY.\n".
class Ingress : public testing::Test, public HttpServer::Backend {
 protected:
  absl::Status Listen(const std::string& options = "", HttpCapacity capacity = {}) {
    if (!server_) server_ = HttpServer::Create(*this, capacity);
    auto parsed = Proto<v1::HttpOptions>(options);
    if (!parsed.has_port()) parsed.set_port(0);
    COVEY_ASSIGN_OR_RETURN(const std::string address, server_->Listen(*Completed(parsed)));
    address_ = *ParseAddress(address, 0);
    return absl::OkStatus();
  }

  static std::string Get(absl::string_view path) {
    return absl::StrCat("GET ", path, " HTTP/1.1\r\nHost: h\r\n\r\n");
  }

  // Without its body.
  static std::string Post(absl::string_view path, size_t length, absl::string_view more = "") {
    return absl::StrCat("POST ", path, " HTTP/1.1\r\nHost: h\r\nContent-Length: ", length, "\r\n",
                        more, "\r\n");
  }

  // The ticket of the next request for /held.
  uint64_t Held() {
    RunUntil([&] { return held_.has_value(); });
    return *std::exchange(held_, std::nullopt);
  }

  void Give(uint64_t ticket, const std::string& piece, bool is_last) {
    server_->OnPiece(ticket, Proto<internal::HttpPiece>(piece), is_last);
  }

  std::optional<internal::HttpPiece> Screen(const internal::HttpRequest& request) override {
    ++screened_;
    if (request.path() != "/full") return std::nullopt;
    return PlainResponse(503, "full.");
  }

  void Submit(uint64_t ticket, internal::HttpRequest request, std::string body) override {
    ++submitted_;
    last_ = std::move(request);
    if (last_.path() == "/held") {
      held_ = ticket;
    } else {
      server_->OnPiece(ticket, PlainResponse(200, last_.path() + " " + body + "."), true);
    }
  }

  void Abandon(uint64_t ticket) override { EXPECT_TRUE(abandoned_.insert(ticket).second); }
  void Credit(uint64_t ticket, uint64_t bytes) override { credit_[ticket] += bytes; }

  int screened_ = 0;
  int submitted_ = 0;
  internal::HttpRequest last_;
  std::optional<uint64_t> held_;
  std::set<uint64_t> abandoned_;
  std::map<uint64_t, uint64_t> credit_;
  Address address_;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace covey
