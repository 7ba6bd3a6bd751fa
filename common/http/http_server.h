#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/http/request_parser.h"
#include "common/listening.h"
#include "common/status.h"
#include "covey/internal/http.pb.h"
#include "covey/v1/deployment.pb.h"

namespace covey {

// What all of a server's clients together may take. Past any bound they get 503.
struct HttpCapacity {
  // Half of the descriptors that the process may open, if that is fewer.
  size_t connections = 16'384;

  // Of the requests that are being read, and the responses that are being sent. One always fits.
  size_t buffered_bytes = size_t{1} << 30;

  // Of the bodies that the backend has, until their responses end. One always fits.
  uint64_t submitted_bytes = uint64_t{256} << 20;
};

// HTTP/1.1 for a worker's ingress and for the dashboard, with a fiber for each connection that is
// not idle. It reads a request whole before it passes it on, so a slow client, or one that hangs up
// in mid-body, costs the backend nothing. Used on one loop, which it never blocks.
class HttpServer {
 public:
  // Called on a connection's fiber. The server chooses tickets, and never uses one again.
  class Backend {
   public:
    virtual ~Backend() = default;

    // Before a body is read: the whole response, if the request is not worth reading.
    virtual std::optional<internal::HttpPiece> Screen(const internal::HttpRequest& request) = 0;

    // It may wait. OnPiece or OnBroken follow, perhaps before it returns.
    virtual void Submit(uint64_t ticket, internal::HttpRequest request, std::string body) = 0;

    // The client has gone, or a piece could not be sent, before the last piece came. No more will.
    virtual void Abandon(uint64_t ticket) = 0;

    // So many more bytes of the pieces' bodies have been written. Only before the last piece.
    virtual void Credit(uint64_t ticket, uint64_t bytes) = 0;
  };

  // `backend` must outlive this. It does not listen yet.
  static std::unique_ptr<HttpServer> Create(Backend& backend, HttpCapacity capacity = {});

  // Closes every connection, and waits for their fibers.
  virtual ~HttpServer() = default;

  // Returns HOST:PORT, or an error for users. It may wait, to look the host up. `options` have
  // their defaults filled in. If it listens already, only a new host or port makes it move;
  // connections that are open stay so. After an error it does not listen at all.
  virtual absl::StatusOr<std::string> Listen(const v1::HttpOptions& options) = 0;

  // Takes the limits and timeouts from `options`, as Listen does.
  virtual void SetLimits(const v1::HttpOptions& options) = 0;

  // Serves a connection that another has accepted, if there is room. With a `refusal`, which must
  // outlive this, its first request gets that.
  virtual void Adopt(AcceptedSocket socket, const HttpRefusal* refusal) = 0;

  // Frees the port at once. Each connection is closed once its present request is answered.
  virtual void StopListening() = 0;
  virtual bool HasConnections() const = 0;

  // These two never wait, and ignore a ticket that is not there.
  virtual void OnPiece(uint64_t ticket, internal::HttpPiece piece, bool is_last) = 0;

  // The response has begun and will not be finished. The client sees it cut short.
  virtual void OnBroken(uint64_t ticket) = 0;
};

}  // namespace covey
