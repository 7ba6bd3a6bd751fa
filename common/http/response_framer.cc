#include "common/http/response_framer.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>
#include <boost/beast/http/status.hpp>

#include "common/plain_answer.h"

namespace covey {
namespace {

constexpr absl::string_view kVersion = "HTTP/1.1 ";

// Enough for most heads, so that a small response takes one allocation.
constexpr size_t kUsualHeadBytes = 256;

// Whether a header frames the body or concerns the connection, and so is the server's to set.
bool IsHopByHop(absl::string_view name) {
  static constexpr std::array<absl::string_view, 8> kNames = {
      "connection", "content-length", "keep-alive",        "proxy-connection",
      "te",         "trailer",        "transfer-encoding", "upgrade"};
  return std::ranges::any_of(kNames, [&](absl::string_view known) {
    return known.size() == name.size() && absl::EqualsIgnoreCase(name, known);
  });
}

bool FitsInName(char c) {
  return absl::ascii_isalnum(c) || absl::StrContains("-_!#$%&'*+.^`|~", c);
}

bool FitsInValue(char c) { return c == '\t' || !absl::ascii_iscntrl(c); }

std::string FaultOfHead(const internal::HttpPiece& piece) {
  if (piece.status() < 200 || piece.status() > 599) {
    return absl::StrCat("the handler's status is ", piece.status(), ", and must be 200 to 599");
  }
  for (const internal::HttpHeader& header : piece.headers()) {
    if (header.name().empty() || !std::ranges::all_of(header.name(), FitsInName)) {
      return "the handler set a header whose name HTTP does not allow";
    }
    if (!std::ranges::all_of(header.value(), FitsInValue)) {
      return "the handler set a header whose value has a newline or another control character";
    }
  }
  return {};
}

absl::string_view ReasonPhrase(uint32_t code) {
  namespace http = boost::beast::http;
  const http::status status = http::int_to_status(code);
  if (status == http::status::unknown) return {};
  const boost::beast::string_view phrase = http::obsolete_reason(status);
  return {phrase.data(), phrase.size()};
}

}  // namespace

absl::string_view HttpDate::At(time_t now) {
  if (std::exchange(second_, now) != now) {
    text_ = absl::FormatTime("%a, %d %b %Y %T GMT", absl::FromTimeT(now), absl::UTCTimeZone());
  }
  return text_;
}

internal::HttpPiece PlainResponse(uint32_t status, absl::string_view line) {
  return PlainAnswer(status, absl::StrCat(line, "\n"));
}

ResponseFramer::ResponseFramer(const internal::HttpRequest& request, bool keep_alive)
    : is_head_(request.method() == "HEAD"),
      knows_chunks_(request.version() == 11),
      keep_alive_(keep_alive) {}

void ResponseFramer::Add(const internal::HttpPiece& piece, bool is_last, absl::string_view date) {
  if (state_ == State::kWhole || state_ == State::kCut) return;
  std::string fault;
  if (state_ == State::kNotBegun) {
    fault = FaultOfHead(piece);
    Begin(piece, is_last);
  }
  if (fault.empty()) fault = FaultOfLength(piece.body().size(), is_last);
  if (!fault.empty()) {
    Fail(500, fault, date);
    fault_ = std::move(fault);
    return;
  }
  if (state_ == State::kNotBegun) AddHead(piece, date);
  AddBody(piece.body(), is_last);
  // A body that nobody is sent may have no end.
  state_ = is_last || (is_head_ && !piece.body().empty()) ? State::kWhole : State::kBegun;
}

ResponseFramer::Output ResponseFramer::TakeOutput() { return std::exchange(output_, {}); }

bool ResponseFramer::AddEarlyBytes() {
  if (state_ == State::kNotBegun) {
    absl::StrAppend(&output_.bytes, kVersion);
    sent_version_ = true;
    return true;
  }
  // The size of the next chunk may have a leading zero.
  if (framing_ == Framing::kChunks) output_.bytes += '0';
  return framing_ == Framing::kChunks;
}

void ResponseFramer::Begin(const internal::HttpPiece& piece, bool is_last) {
  const bool has_no_content = piece.status() == 204 || piece.status() == 304;
  length_.reset();
  if (has_no_content) {
    framing_ = Framing::kNoBody;
    return;
  }
  // A handler that leaves out its body for HEAD does not mean that GET has none.
  if (piece.has_content_length()) {
    length_ = piece.content_length();
  } else if (is_last && !(is_head_ && piece.body().empty())) {
    length_ = piece.body().size();
  }
  if (is_head_) {
    framing_ = Framing::kNoBody;
  } else if (length_) {
    framing_ = Framing::kLength;
  } else {
    framing_ = knows_chunks_ ? Framing::kChunks : Framing::kClosing;
  }
}

std::string ResponseFramer::FaultOfLength(uint64_t more_bytes, bool is_last) const {
  if (framing_ != Framing::kLength) return {};
  const uint64_t total = body_bytes_ + more_bytes;
  if (is_last ? total == *length_ : total <= *length_) return {};
  return absl::StrCat("the handler's Content-Length is ", *length_, ", but its body has ",
                      is_last ? "" : "at least ", total, " bytes");
}

void ResponseFramer::AddHead(const internal::HttpPiece& piece, absl::string_view date) {
  std::string& out = output_.bytes;
  out.reserve(kUsualHeadBytes + piece.body().size());
  absl::StrAppend(&out, sent_version_ ? "" : kVersion, piece.status(), " ",
                  ReasonPhrase(piece.status()), "\r\n");
  bool has_date = false;
  for (const internal::HttpHeader& header : piece.headers()) {
    if (IsHopByHop(header.name())) continue;
    has_date |= absl::EqualsIgnoreCase(header.name(), "date");
    absl::StrAppend(&out, header.name(), ": ", header.value(), "\r\n");
  }
  if (!has_date) absl::StrAppend(&out, "date: ", date, "\r\n");
  if (length_) absl::StrAppend(&out, "content-length: ", *length_, "\r\n");
  if (framing_ == Framing::kChunks) out += "transfer-encoding: chunked\r\n";
  if (framing_ == Framing::kClosing) keep_alive_ = false;
  if (!keep_alive_) {
    out += "connection: close\r\n";
  } else if (!knows_chunks_) {
    out += "connection: keep-alive\r\n";
  }
  out += "\r\n";
}

void ResponseFramer::AddBody(absl::string_view body, bool is_last) {
  body_bytes_ += body.size();
  output_.body_bytes += body.size();
  std::string& out = output_.bytes;
  if (framing_ == Framing::kChunks) {
    if (!body.empty()) absl::StrAppend(&out, absl::Hex(body.size()), "\r\n", body, "\r\n");
    if (is_last) out += "0\r\n\r\n";
  } else if (framing_ != Framing::kNoBody) {
    out.append(body.data(), body.size());
  }
}

void ResponseFramer::Fail(uint32_t status, absl::string_view why, absl::string_view date) {
  if (state_ == State::kNotBegun) {
    Add(PlainResponse(status, why), /*is_last=*/true, date);
  } else if (state_ == State::kBegun) {
    state_ = State::kCut;
  }
}

}  // namespace covey
