#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/listening.h"
#include "common/loop.h"
#include "common/thread_pool.h"
#include "common/tunnel/tunnels.h"

namespace covey::cli {

// A port on loopback that leads to a head's. It checks the head's key by its pin, which no browser
// can. It holds no token, so it gives other users of this host nothing. Used on one loop.
class Relay {
 public:
  // Is told why the head cannot be reached, once for each cause in a row.
  using OnTrouble = std::function<void(const absl::Status&)>;

  // With `port` 0 it picks a free one.
  static absl::StatusOr<std::unique_ptr<Relay>> Open(int port, Address head, std::string pin,
                                                     OnTrouble on_trouble);

  ~Relay();

  Address address() const;

 private:
  Relay(ListeningSockets sockets, Address head, std::string pin, OnTrouble on_trouble);

  void AcceptAll();
  void Connect(Fd client);

  const ListeningSockets sockets_;
  const Address head_;
  const std::string pin_;
  const OnTrouble on_trouble_;
  size_t dialing_ = 0;
  bool closing_ = false;
  absl::Status last_dial_;

  Event knocked_;
  ThreadPool resolver_{1};
  Tunnels tunnels_;
  FiberGroup fibers_;
};

}  // namespace covey::cli
