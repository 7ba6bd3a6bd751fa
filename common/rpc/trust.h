// How a client knows a server beyond loopback, before it sends anything.

#pragma once

#include <memory>
#include <string>

#include <grpcpp/security/credentials.h>

#include "common/status.h"

namespace covey {

// With neither, no server is trusted.
struct Trust {
  // For a head: that of its join string.
  std::string pin;

  // For a worker: the certificate of whoever signs those of the cluster's workers.
  std::string authority;
};

std::shared_ptr<grpc::ChannelCredentials> TlsCredentials(const Trust& trust);

// If a call to the head at `address` failed with `error` because no trusted TLS connection came
// about, PERMISSION_DENIED with the cause and the way out. Otherwise OK.
absl::Status CheckTrusted(const std::string& address, absl::string_view error);

}  // namespace covey
