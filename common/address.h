#pragma once

#include <string>

#include <absl/strings/string_view.h>

#include "common/status.h"

namespace covey {

inline constexpr int kDefaultHeadPort = 7450;

struct Address {
  // A name, or an IPv4 or IPv6 address without brackets. May be empty.
  std::string host;

  // To listen on, 0 means any free port.
  int port = 0;

  // "host:7450", "[::1]:7450".
  std::string ToString() const;

  bool IsLoopback() const;

  // Whether, to listen on, it means every interface.
  bool IsWildcard() const;
};

// "HOST:PORT", "[::1]:PORT", ":PORT", or a host alone, which gets `default_port`.
absl::StatusOr<Address> ParseAddress(absl::string_view text, int default_port);

}  // namespace covey
