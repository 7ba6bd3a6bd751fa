// Bytes in, one HTTP request out. No I/O.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "covey/internal/http.pb.h"

namespace covey {

// Why a request is not passed on. Its connection ends with the answer, since there is no telling
// where the next request would begin.
struct HttpRefusal {
  uint32_t status = 0;
  std::string why;
};

struct ParsedRequest {
  // Without the addresses and the route.
  internal::HttpRequest head;
  std::string body;

  // Of the body. Nothing if it comes in chunks.
  std::optional<uint64_t> length;

  bool keep_alive = false;
  bool expects_continue = false;
};

// Parses one request, strictly: what a proxy in front might read in another way is refused.
class RequestParser {
 public:
  enum class Part { kHead, kBody };

  RequestParser(size_t max_header_bytes, size_t max_body_bytes);
  ~RequestParser();

  // Whether all of `part` is now in request(). If not, and there is no refusal, add to `input` and
  // call again. What has been used goes from the front of `input`. The head comes first.
  bool Parse(Part part, std::string& input);

  const std::optional<HttpRefusal>& refusal() const;

  // The caller may move from it once it is whole or refused.
  ParsedRequest& request();

  // About how much memory request() takes.
  size_t held_bytes() const;

 private:
  class Grammar;

  std::unique_ptr<Grammar> grammar_;
};

// Drops the line ends that some clients send between requests.
void SkipEmptyLines(std::string& input);

}  // namespace covey
