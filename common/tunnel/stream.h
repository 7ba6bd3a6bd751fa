// TCP connections, in TLS or not, for what is not gRPC. The process must ignore SIGPIPE.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include <absl/strings/string_view.h>
#include <absl/types/span.h>

#include "common/address.h"
#include "common/file.h"
#include "common/rpc/certificates.h"
#include "common/status.h"
#include "common/thread_pool.h"

struct ssl_st;
struct ssl_ctx_st;

namespace covey {

struct FreeTls {
  void operator()(ssl_st* tls) const;
  void operator()(ssl_ctx_st* context) const;
};

// Owns a socket that does not block. No method waits: after a 0, wait for an FdWatch on fd().
class Stream {
 public:
  explicit Stream(Fd fd, std::unique_ptr<ssl_st, FreeTls> tls = nullptr);

  int fd() const { return fd_.get(); }

  // How many bytes were moved, or nothing if no more will be. After a 0, Write must get the same
  // bytes again.
  std::optional<size_t> Read(absl::Span<char> buffer);
  std::optional<size_t> Write(absl::string_view bytes);

  void EndOutput();

 private:
  std::optional<size_t> Outcome(ssize_t result);

  Fd fd_;
  std::unique_ptr<ssl_st, FreeTls> tls_;
  bool tls_has_failed_ = false;
};

// The server's side of TLS.
class TlsAcceptor {
 public:
  // `identity` has passed CheckIdentity.
  explicit TlsAcceptor(const Identity& identity);

  // The handshake is part of the first reads.
  Stream Accept(Fd fd) const;

 private:
  std::unique_ptr<ssl_ctx_st, FreeTls> context_;
};

// As a gRPC channel does: in plaintext to loopback, and otherwise in TLS, to a server whose key has
// that `pin`. Only the calling fiber waits.
absl::StatusOr<Stream> DialHead(const Address& address, const std::string& pin,
                                ThreadPool& resolver);

}  // namespace covey
