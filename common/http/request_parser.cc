#include "common/http/request_parser.h"

#include <algorithm>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/version.hpp>

#include "common/text.h"

namespace covey {
namespace {

namespace beast = boost::beast;

// Holding a header costs so much, however short it is.
constexpr size_t kHeaderOverheadBytes = 100;
constexpr int kMostHeaders = 1000;

absl::string_view View(beast::string_view text) { return {text.data(), text.size()}; }

// Whether a line of `head` goes on from the one before, which Beast allows.
bool HasFoldedLine(absl::string_view head) {
  for (size_t end = head.find('\n'); end < head.size() - 1; end = head.find('\n', end + 1)) {
    if (absl::ascii_isblank(head[end + 1])) return true;
  }
  return false;
}

// Takes "http://HOST" off the front of `target`, and returns HOST. Empty if it does not start so.
absl::string_view TakeAuthority(absl::string_view& target) {
  if (!absl::StartsWithIgnoreCase(target, "http://") &&
      !absl::StartsWithIgnoreCase(target, "https://")) {
    return {};
  }
  target.remove_prefix(target.find("//") + 2);
  const absl::string_view authority = target.substr(0, target.find_first_of("/?"));
  target.remove_prefix(authority.size());
  return authority;
}

}  // namespace

// The limits are kept here and not by Beast, whose own count neither a head that comes in parts nor
// what surrounds chunks.
class RequestParser::Grammar final : public beast::http::basic_parser<true> {
 public:
  Grammar(size_t max_header_bytes, size_t max_body_bytes)
      : max_header_bytes_(max_header_bytes), max_body_bytes_(max_body_bytes) {
    header_limit(std::numeric_limits<uint32_t>::max());
    body_limit(std::numeric_limits<uint64_t>::max());
  }

  // The head stays in `input` until it is whole.
  bool ParseHead(std::string& input) {
    head_bytes_ += Put(absl::string_view(input).substr(head_bytes_));
    if ((is_header_done() ? head_bytes_ : input.size()) > max_header_bytes_) RefuseLargeHeader();
    if (refusal || !is_header_done()) return false;
    if (HasFoldedLine(absl::string_view(input).substr(0, head_bytes_))) {
      Refuse(400, "a header is folded over several lines");
    }
    input.erase(0, head_bytes_);
    FinishHead();
    return !refusal;
  }

  bool ParseBody(std::string& input) {
    size_t used = 0;
    while (!is_done() && !refusal && used < input.size()) {
      const size_t count = Put(absl::string_view(input).substr(used));
      if (count == 0) break;
      used += count;
    }
    input.erase(0, used);
    // What is left is the start of a chunk's first line, or of the trailers.
    if (!is_done() && input.size() > max_header_bytes_) RefuseLargeHeader();
    return is_done() && !refusal;
  }

  size_t held_bytes() const {
    return head_bytes_ + (request.head.headers_size() * kHeaderOverheadBytes) + request.body.size();
  }

  ParsedRequest request;
  std::optional<HttpRefusal> refusal;

 private:
  using Field = beast::http::field;

  size_t Put(absl::string_view bytes) {
    beast::error_code error;
    const size_t used = put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
    if (error == beast::http::error::body_limit) {
      RefuseLargeBody();
    } else if (error && error != beast::http::error::need_more) {
      Refuse(400, absl::StrCat("the request is not valid HTTP/1.1: ", error.message()));
    }
    return used;
  }

  // The first reason stands.
  void Refuse(uint32_t status, std::string why) {
    if (!refusal) refusal = {status, std::move(why)};
  }

  void RefuseLargeHeader() {
    Refuse(431, absl::StrCat("the request's headers are larger than max_header_bytes, which is ",
                             FormatBytes(max_header_bytes_)));
  }

  void RefuseLargeBody() {
    Refuse(413, absl::StrCat("the request's body is larger than max_body_bytes, which is ",
                             FormatBytes(max_body_bytes_)));
  }

  void CountBody(uint64_t bytes) {
    if (bytes <= max_body_bytes_ - body_bytes_) {
      body_bytes_ += bytes;
    } else {
      RefuseLargeBody();
    }
  }

  // Taken for a header, it would get past a proxy's checks.
  void DropTrailer(size_t bytes) {
    trailer_bytes_ += bytes;
    if (trailer_bytes_ > max_header_bytes_) RefuseLargeHeader();
  }

  void FinishHead() {
    if (hosts_ == 0 && request.head.version() == 11) Refuse(400, "the Host header is missing");
    if (hosts_ == 0 && !authority_.empty()) AddHeader("host", authority_);
    request.keep_alive = keep_alive();
    if (!chunked()) {
      request.length = content_length().value_or(0);
      CountBody(*request.length);
    }
  }

  void AddHeader(absl::string_view name, absl::string_view value) {
    if (request.head.headers_size() == kMostHeaders) {
      Refuse(431, absl::StrCat("the request has more than ", kMostHeaders, " headers"));
      return;
    }
    internal::HttpHeader& header = *request.head.add_headers();
    header.set_name(absl::AsciiStrToLower(name));
    header.set_value(value.data(), value.size());
  }

  // Beast takes a body in a coding that it does not know for no body at all.
  void CheckCoding(absl::string_view coding) {
    if (request.head.version() == 10) {
      Refuse(400, "HTTP/1.0 has no Transfer-Encoding");
    } else if (!absl::EqualsIgnoreCase(coding, "chunked")) {
      Refuse(chunked() ? 501 : 400, "the only Transfer-Encoding supported is chunked");
    }
  }

  void CheckField(Field field, absl::string_view value) {
    if (field == Field::host) {
      if (++hosts_ > 1) Refuse(400, "there is more than one Host header");
    } else if (field == Field::content_length) {
      if (std::exchange(has_length_, true) || absl::StrContains(value, ',')) {
        Refuse(400, "there is more than one Content-Length");
      }
    } else if (field == Field::transfer_encoding) {
      CheckCoding(value);
    } else if (field == Field::expect && request.head.version() == 11) {
      request.expects_continue = absl::EqualsIgnoreCase(value, "100-continue");
      if (!request.expects_continue) Refuse(417, "the only Expect supported is 100-continue");
    } else if (field == Field::upgrade &&
               absl::StrContains(absl::AsciiStrToLower(value), "websocket")) {
      Refuse(501, "WebSockets are not supported; stream the response instead");
    }
  }

  void on_request_impl(beast::http::verb, beast::string_view method, beast::string_view raw_target,
                       int version, beast::error_code&) override {
    request.head.set_method(method.data(), method.size());
    request.head.set_version(version);
    absl::string_view target = View(raw_target);
    if (target.front() != '/') {
      authority_ = std::string(TakeAuthority(target));
      if (authority_.empty() || absl::StrContains(authority_, '@')) {
        Refuse(400, "the request's target must be a path that starts with /");
      }
    }
    const size_t mark = std::min(target.find('?'), target.size());
    request.head.set_path(mark == 0 ? "/" : std::string(target.substr(0, mark)));
    if (mark < target.size()) request.head.set_query(std::string(target.substr(mark + 1)));
  }

  void on_field_impl(Field field, beast::string_view name, beast::string_view value,
                     beast::error_code&) override {
    if (is_header_done()) {
      DropTrailer(name.size() + value.size());
      return;
    }
    CheckField(field, View(value));
    AddHeader(View(name), field == Field::host && !authority_.empty() ? authority_ : View(value));
  }

#if BOOST_BEAST_VERSION >= 359
  void on_trailer_field_impl(Field, beast::string_view name, beast::string_view value,
                             beast::error_code&) override {
    DropTrailer(name.size() + value.size());
  }
#endif

  void on_chunk_header_impl(uint64_t size, beast::string_view extensions,
                            beast::error_code&) override {
    // Beast lets one through between quotes.
    if (absl::StrContains(View(extensions), '\n')) Refuse(400, "a chunk's extension has a newline");
    CountBody(size);
    CountBody(extensions.size());
  }

  // A declared length is believed only once an eighth of it has come. That saves the long copies.
  size_t on_body_impl(beast::string_view bytes, beast::error_code&) override {
    if (request.length && request.body.size() >= *request.length / 8) {
      request.body.reserve(*request.length);
    }
    request.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t, beast::string_view bytes, beast::error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, beast::string_view, int, beast::error_code&) override {}
  void on_header_impl(beast::error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, beast::error_code&) override {}
  void on_finish_impl(beast::error_code&) override {}

  const size_t max_header_bytes_;
  const size_t max_body_bytes_;
  size_t head_bytes_ = 0;
  size_t body_bytes_ = 0;
  size_t trailer_bytes_ = 0;
  int hosts_ = 0;
  bool has_length_ = false;

  // Of a target that is a whole URL. It takes the place of the Host header.
  std::string authority_;
};

RequestParser::RequestParser(size_t max_header_bytes, size_t max_body_bytes)
    : grammar_(std::make_unique<Grammar>(max_header_bytes, max_body_bytes)) {}

RequestParser::~RequestParser() = default;

bool RequestParser::Parse(Part part, std::string& input) {
  return part == Part::kHead ? grammar_->ParseHead(input) : grammar_->ParseBody(input);
}

const std::optional<HttpRefusal>& RequestParser::refusal() const { return grammar_->refusal; }

ParsedRequest& RequestParser::request() { return grammar_->request; }

size_t RequestParser::held_bytes() const { return grammar_->held_bytes(); }

void SkipEmptyLines(std::string& input) { input.erase(0, input.find_first_not_of("\r\n")); }

}  // namespace covey
