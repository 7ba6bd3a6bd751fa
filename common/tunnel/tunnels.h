#pragma once

#include <cstddef>
#include <set>

#include "common/loop.h"
#include "common/tunnel/stream.h"

namespace covey {

// Pairs of streams, each of which gets what the other reads. That is how TLS is taken off the
// dashboard's connections at the head, and put on them by `covey dashboard`. Used on one loop.
class Tunnels {
 public:
  Tunnels() = default;

  // Breaks those that are open.
  ~Tunnels();

  // It lasts until both have ended. Once one has, or does not take what there is for it, the other
  // has 10 s for each next byte.
  void Join(Stream one, Stream other);

  size_t size() const { return open_; }

 private:
  void Carry(Stream& one, Stream& other);

  size_t open_ = 0;
  bool closing_ = false;
  std::set<Event*> waits_;
  FiberGroup fibers_;
};

}  // namespace covey
