// A handler's pieces in, the bytes of one HTTP response out. No I/O.

#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

#include <absl/strings/string_view.h>

#include "covey/internal/http.pb.h"

namespace covey {

// The value of the Date header, which is formatted only when it changes.
class HttpDate {
 public:
  absl::string_view At(time_t now);

 private:
  time_t second_ = -1;
  std::string text_;
};

// A whole response that is one line of text.
internal::HttpPiece PlainResponse(uint32_t status, absl::string_view line);

// Nothing that a handler does makes the bytes ambiguous. A response that cannot be sent as it is
// becomes a 500, or is cut short if it has begun.
class ResponseFramer {
 public:
  enum class State { kNotBegun, kBegun, kWhole, kCut };

  struct Output {
    std::string bytes;

    // How much of the pieces' bodies they stand for.
    uint64_t body_bytes = 0;
  };

  ResponseFramer(const internal::HttpRequest& request, bool keep_alive);

  // These two do nothing once the response has ended.
  void Add(const internal::HttpPiece& piece, bool is_last, absl::string_view date);
  void Fail(uint32_t status, absl::string_view why, absl::string_view date);

  // The response will say so, unless it has begun.
  void CloseAfter() { keep_alive_ = false; }

  bool has_output() const { return !output_.bytes.empty() || output_.body_bytes > 0; }
  Output TakeOutput();

  // Adds output that is right whatever the handler does next. False if there is none. Once at most,
  // and only before the response has ended.
  bool AddEarlyBytes();

  State state() const { return state_; }
  bool keep_alive() const { return keep_alive_; }

  // Whether the client will take a closed connection for the proper end of the body.
  bool ends_by_closing() const { return framing_ == Framing::kClosing; }

  // What the handler did wrong, if anything. It has none of the handler's own text.
  const std::string& fault() const { return fault_; }

 private:
  enum class Framing { kNoBody, kLength, kChunks, kClosing };

  void Begin(const internal::HttpPiece& piece, bool is_last);
  std::string FaultOfLength(uint64_t more_bytes, bool is_last) const;
  void AddHead(const internal::HttpPiece& piece, absl::string_view date);
  void AddBody(absl::string_view body, bool is_last);

  const bool is_head_;
  const bool knows_chunks_;
  bool keep_alive_;
  bool sent_version_ = false;
  State state_ = State::kNotBegun;
  Framing framing_ = Framing::kNoBody;
  std::optional<uint64_t> length_;
  uint64_t body_bytes_ = 0;
  Output output_;
  std::string fault_;
};

}  // namespace covey
