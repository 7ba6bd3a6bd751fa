// Telling from a connection's first bytes what its client speaks. No I/O.

#pragma once

#include <cstddef>
#include <optional>

#include <absl/strings/string_view.h>

namespace covey {

// A TLS record of the largest size.
inline constexpr size_t kLongestOpening = 5 + (16 << 10);

struct Opening {
  bool operator==(const Opening&) const = default;

  bool is_tls = false;

  // Otherwise it is gRPC, or is left to gRPC to refuse. In TLS, a gRPC client offers HTTP/2 and no
  // HTTP/1.1, while browsers and Prometheus offer both, and simpler clients nothing.
  bool is_http1 = false;
};

// Nothing if it takes more bytes to tell, which it never does with kLongestOpening.
std::optional<Opening> ReadOpening(absl::string_view bytes);

}  // namespace covey
