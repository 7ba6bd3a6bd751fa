#pragma once

#include <mutex>
#include <string>
#include <utility>

#include "common/rpc/certificates.h"

namespace covey {

// What a daemon asks of its callers, and shows to them. Both may change while it runs, and count
// from the next call or connection. Any thread may use it.
class Keyring {
 public:
  struct Tokens {
    // Never a join string.
    std::string current;

    // In the middle of a rotation, the other one that is accepted.
    std::string spare;
  };

  explicit Keyring(std::string token = "") : tokens_{.current = std::move(token)} {}

  Tokens tokens() const {
    const std::lock_guard lock(mutex_);
    return tokens_;
  }

  void SetTokens(Tokens tokens) {
    const std::lock_guard lock(mutex_);
    tokens_ = std::move(tokens);
  }

  // Empty for a daemon that only loopback reaches.
  Identity identity() const {
    const std::lock_guard lock(mutex_);
    return identity_;
  }

  void SetIdentity(Identity identity) {
    const std::lock_guard lock(mutex_);
    identity_ = std::move(identity);
  }

 private:
  mutable std::mutex mutex_;
  Tokens tokens_;
  Identity identity_;
};

}  // namespace covey
