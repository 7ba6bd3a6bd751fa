#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "common/address.h"
#include "common/http/client_socket.h"
#include "common/http/http_server.h"
#include "common/http/request_parser.h"
#include "common/http/response_framer.h"

namespace covey {

class HttpConnection;

// What the connections of one server share.
struct HttpCommons {
  // A client has `slow_client_timeout` to move so many bytes of a body.
  static constexpr size_t kStrideBytes = 64 << 10;

  HttpServer::Backend& backend;
  const HttpCapacity capacity;

  Duration slow_client_timeout{};
  size_t max_header_bytes = 0;
  size_t max_body_bytes = 0;

  // By ticket, those whose last piece has not come.
  absl::flat_hash_map<uint64_t, HttpConnection*> waiting;
  uint64_t last_ticket = 0;

  size_t buffered_bytes = 0;
  uint64_t submitted_bytes = 0;
  Instant next_warning;
  HttpDate date;
  std::array<char, kStrideBytes> scratch;
};

// One client's requests, each answered before the next is parsed.
class HttpConnection {
 public:
  // With a `refusal`, its first request gets that.
  HttpConnection(HttpCommons& commons, Fd fd, Address client, Address server,
                 const HttpRefusal* refusal);

  ClientSocket& socket() { return socket_; }

  // Answers requests until there is no more input. True if the connection is then idle, and holds
  // no buffer; false if it is to be closed.
  bool Serve();

  // The request at hand is the last.
  void CloseSoon();

  // Only while it is in HttpCommons::waiting.
  void OnPiece(const internal::HttpPiece& piece, bool is_last);
  void OnBroken();

 private:
  // What becomes of the connection after a request.
  enum class Next { kKeep, kClose, kLinger, kReset };

  Next Exchange();
  std::optional<HttpRefusal> Receive(RequestParser& parser, RequestParser::Part part);
  bool Buffer(size_t bytes);
  std::optional<HttpRefusal> CheckRoomToWait(uint64_t body_bytes) const;

  Next Refuse(RequestParser& parser, const HttpRefusal& refusal);
  Next Decline(RequestParser& parser, const internal::HttpPiece& answer);
  bool SendWhole(const internal::HttpRequest& request, const internal::HttpPiece& piece,
                 bool keep_alive);

  Next Forward(ParsedRequest& request);
  bool Relay();
  bool Flush();
  bool Probe();

  HttpCommons& commons_;
  ClientSocket socket_;
  const Address client_;
  const Address server_;
  const HttpRefusal* const refusal_;
  bool closing_ = false;
  std::string input_;

  // Its part of HttpCommons::buffered_bytes.
  size_t buffered_bytes_ = 0;

  // Of the request that is with the backend. `probed_` says that bytes of its response were written
  // after the client had finished.
  uint64_t ticket_ = 0;
  ResponseFramer* response_ = nullptr;
  bool probed_ = false;
};

}  // namespace covey
