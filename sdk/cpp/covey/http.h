// What a deployment's HTTP handler takes and gives. Include <covey/serve.h> rather than this.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/status.h>

namespace covey::inline sdk::serve {

// Names and values, in order. A name may be repeated.
using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  // The first with this name, in any case.
  std::optional<std::string> Header(std::string_view name) const;

  // The first parameter of the query with this name, without its escapes.
  std::optional<std::string> Query(std::string_view name) const;

  std::string method = {};

  // All of it, without its escapes; and the deployment's prefix, which it starts with.
  std::string path = {};
  std::string route_prefix = {};

  // What follows the "?", as it was sent.
  std::string query = {};

  // Their names are in lower case.
  Headers headers = {};

  // All of it. It lasts until the handler returns.
  std::string_view body = {};

  // The IP address that it came from.
  std::string client = {};
};

struct Response {
  // From 200 to 599.
  int status = 200;

  // Without a content-type, it is plain text. Covey sets the length, and what concerns the
  // connection.
  Headers headers = {};

  std::string body = {};
};

// A response that is sent as it is made, and ends when the handler returns. If the handler fails
// after it has begun, the connection is cut. Only the handler's own thread may use it.
//
// Both calls fail with CANCELLED once the client has left or the request has expired.
class Stream {
 public:
  // As in Response. Without this, the first Write begins with status 200.
  virtual absl::Status Begin(int status, const Headers& headers = {}) = 0;

  // Waits while the client is behind, so a slow one costs little memory.
  virtual absl::Status Write(std::string_view bytes) = 0;

 protected:
  ~Stream() = default;
};

}  // namespace covey::inline sdk::serve
