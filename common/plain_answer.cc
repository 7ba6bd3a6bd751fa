#include "common/plain_answer.h"

#include <utility>

namespace covey {

internal::HttpPiece PlainAnswer(uint32_t status, std::string body, const char* type) {
  internal::HttpPiece piece;
  piece.set_status(status);
  internal::HttpHeader& header = *piece.add_headers();
  header.set_name("content-type");
  header.set_value(type);
  piece.set_body(std::move(body));
  return piece;
}

}  // namespace covey
