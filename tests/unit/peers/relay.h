#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <string>

#include "common/check.h"
#include "common/file.h"
#include "common/loop.h"

namespace covey {

// Passes TCP connections from a loopback port of its own on to another, until it is told not to.
// It runs on the test's loop.
class Relay {
 public:
  explicit Relay(int target_port) : target_port_(target_port) {
    sockaddr_in address = Loopback(0);
    socklen_t size = sizeof(address);
    COVEY_CHECK(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size) == 0 &&
                listen(listener_.get(), 16) == 0 &&
                getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
    port_ = ntohs(address.sin_port);
    fibers_.Spawn([this] { Accept(); });
  }

  ~Relay() { stopping_ = true; }

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

  // After about this many more bytes it reads no more and closes nothing, like a frozen host.
  void FreezeAfter(int64_t bytes) { allowance_ = bytes; }
  bool frozen() const { return allowance_ <= 0; }

  int connections() const { return connections_; }

  // Closes the connections that are open now.
  void Cut() { ++cuts_; }

 private:
  static sockaddr_in Loopback(int port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  }

  static void Pause() { Event().Wait(Clock::now() + std::chrono::milliseconds(1)); }

  void Accept() {
    for (; !stopping_; Pause()) {
      Fd client(accept(listener_.get(), nullptr, nullptr));
      if (client.valid()) fibers_.Spawn([this, fd = std::move(client)] { Carry(fd); });
    }
  }

  void Carry(const Fd& client) {
    ++connections_;
    const Fd server(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in target = Loopback(target_port_);
    if (connect(server.get(), reinterpret_cast<const sockaddr*>(&target), sizeof(target))) return;
    const int cuts = cuts_;
    while (!stopping_ && cuts == cuts_ && Pass(client, server) && Pass(server, client)) Pause();
  }

  // False once either is closed.
  bool Pass(const Fd& from, const Fd& to) {
    if (frozen()) return true;
    std::array<char, 128 << 10> buffer;
    ssize_t count = recv(from.get(), buffer.data(), buffer.size(), MSG_DONTWAIT | MSG_PEEK);
    if (count > 0) count = send(to.get(), buffer.data(), count, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    allowance_ -= recv(from.get(), buffer.data(), count, 0);
    return true;
  }

  const int target_port_;
  const Fd listener_{socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
  int port_ = 0;
  int64_t allowance_ = INT64_MAX;
  int connections_ = 0;
  int cuts_ = 0;
  bool stopping_ = false;
  FiberGroup fibers_;
};

}  // namespace covey
