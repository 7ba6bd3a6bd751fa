// Parsing requests and framing responses.

#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/http/request_parser.h"
#include "common/http/response_framer.h"
#include "tests/support/proto.h"

namespace covey {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// What `bytes` come to if they arrive `step` at a time, with 200 allowed for headers and 20 for the
// body: the status of a refusal, or the request and what is left.
std::string Parsed(const std::string& bytes, size_t step) {
  RequestParser parser(200, 20);
  std::string input;
  size_t given = 0;
  for (const auto part : {RequestParser::Part::kHead, RequestParser::Part::kBody}) {
    while (!parser.Parse(part, input)) {
      if (parser.refusal()) return absl::StrCat(parser.refusal()->status);
      if (given == bytes.size()) return "unfinished";
      const std::string more = bytes.substr(given, step);
      input += more;
      given += more.size();
    }
  }
  const ParsedRequest& request = parser.request();
  std::string text =
      absl::StrCat(request.head.method(), " ", request.head.path(), " ?", request.head.query());
  for (const internal::HttpHeader& header : request.head.headers()) {
    absl::StrAppend(&text, " ", header.name(), "=", header.value());
  }
  return absl::StrCat(text, request.keep_alive ? "" : " last", " [", request.body, "]", input,
                      bytes.substr(given));
}

struct ParsingCase {
  std::string bytes;
  std::string expected;
};

void ExpectHoweverSplit(const std::vector<ParsingCase>& cases) {
  for (const auto& [bytes, expected] : cases) {
    for (size_t step = 1; step <= bytes.size(); ++step) {
      ASSERT_EQ(Parsed(bytes, step), expected) << bytes << "\nin steps of " << step;
    }
  }
}

const std::string kPost = "POST / HTTP/1.1\r\nHost: h\r\n";
const std::string kChunked = kPost + "Transfer-Encoding: chunked\r\n\r\n";

TEST(RequestParser, ReadsOneRequestAndLeavesTheNext) {
  ExpectHoweverSplit({
      {"GET /a%20b?x=1?y HTTP/1.1\r\nHOST: h\r\nX-A:  B c \r\nx-a:\r\n\r\nNEXT",
       "GET /a%20b ?x=1?y host=h x-a=B c x-a= []NEXT"},
      {"GET / HTTP/1.0\r\n\r\n", "GET / ? last []"},
      {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "GET / ? connection=Keep-Alive []"},
      {kPost + "Connection: close\r\n\r\n", "POST / ? host=h connection=close last []"},
      {"GET HTTP://far:1?q HTTP/1.1\r\nHost: near\r\n\r\n", "GET / ?q host=far:1 []"},
      {"GET https://far/a HTTP/1.0\r\n\r\n", "GET /a ? host=far last []"},
      {kPost + "Upgrade: h2c\r\n\r\n", "POST / ? host=h upgrade=h2c []"},
      {kPost + "Content-Length: 20\r\n\r\n01234567890123456789NEXT",
       "POST / ? host=h content-length=20 [01234567890123456789]NEXT"},
      {kChunked + "2;a=\"b\"\r\nab\r\nA\r\n0123456789\r\n0\r\nAdmin: yes\r\n\r\nNEXT",
       "POST / ? host=h transfer-encoding=chunked [ab0123456789]NEXT"},
      {kChunked + "0\r\n\r\n", "POST / ? host=h transfer-encoding=chunked []"},
  });
}

TEST(RequestParser, RefusesWhatIsMalformedOrAmbiguous) {
  ExpectHoweverSplit({
      {"nonsense\r\n\r\n", "400"},
      {"GET / HTTP/2.0\r\n\r\n", "400"},
      {"GET a HTTP/1.0\r\n\r\n", "400"},
      {"GET http:///a HTTP/1.0\r\n\r\n", "400"},
      {"GET / HTTP/1.1\r\n\r\n", "400"},
      {kPost + "Host: other\r\n\r\n", "400"},
      {kPost + "A : b\r\n\r\n", "400"},
      {kPost + "A: b\nC: d\r\n\r\n", "400"},
      {kPost + "A: b\r\n c\r\n\r\n", "400"},
      {kPost + "Content-Length:\r\n 1\r\n\r\nx", "400"},
      {kPost + "Content-Length: -1\r\n\r\n", "400"},
      {kPost + "Content-Length: 1, 1\r\n\r\nx", "400"},
      {kPost + "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx", "400"},
      {kPost + "Content-Length: 99999999999999999999\r\n\r\n", "400"},
      {kPost + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "400"},
      {kPost + "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n", "400"},
      {kPost + "Transfer-Encoding: chunked, gzip\r\n\r\n", "400"},
      {kPost + "Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n", "400"},
      {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "400"},
      {kChunked + "x\r\n", "400"},
      {kChunked + "1\r\nab\r\n0\r\n\r\n", "400"},
      {kChunked + "1;a=\"\n\"\r\na\r\n0\r\n\r\n", "400"},
      {kChunked + "10000000000000001\r\na\r\n0\r\n\r\n", "400"},
      {kPost + "Expect: magic\r\n\r\n", "417"},
      {kPost + "Transfer-Encoding: gzip, chunked\r\n\r\n", "501"},
      {kPost + "Connection: Upgrade\r\nUpgrade: WebSocket\r\n\r\n", "501"},
  });
  // These have no empty line, and nothing more is coming.
  EXPECT_EQ(Parsed("GET / HTTP/1.1\nHost: h\n\n", 100), "400");
  EXPECT_EQ(Parsed("\x16\x03\x01", 100), "400");
}

TEST(RequestParser, BoundsEveryPart) {
  const std::string fits(200 - kPost.size() - 7, 'x');
  std::string short_headers;
  for (int i = 0; i < 50; ++i) short_headers += "Name: value\r\n";
  ExpectHoweverSplit({
      {kPost + "A: " + fits + "\r\n\r\n", "POST / ? host=h a=" + fits + " []"},
      {kPost + "A: x" + fits + "\r\n\r\n", "431"},
      {kPost + short_headers, "431"},
      {"GET /" + std::string(200, 'x'), "431"},
      {kChunked + std::string(201, '0'), "431"},
      {kChunked + "0\r\n" + short_headers + "\r\n", "431"},
      {kPost + "Content-Length: 21\r\n\r\n", "413"},
      {kChunked + "a\r\n0123456789\r\nb\r\n", "413"},
      {kChunked + "1\r\na\r\nffffffffffffffff\r\n", "413"},
      {kChunked + "1;0123456789\r\na\r\n1;0123456789\r\n", "413"},
  });
}

// The bytes for `pieces`, then "<cut>" or "<close>" if the connection is not kept.
std::string Framed(const std::string& method, uint32_t version,
                   const std::vector<std::string>& pieces) {
  internal::HttpRequest request;
  request.set_method(method);
  request.set_version(version);
  ResponseFramer framer(request, /*keep_alive=*/true);
  for (const std::string& piece : pieces) {
    framer.Add(Proto<internal::HttpPiece>(piece), &piece == &pieces.back(), "D");
  }
  const bool cut = framer.state() == ResponseFramer::State::kCut;
  return framer.TakeOutput().bytes + (cut ? "<cut>" : "") + (framer.keep_alive() ? "" : "<close>");
}

TEST(ResponseFramer, FramesTheBodyAsTheClientCanReadIt) {
  const std::string ok = "HTTP/1.1 200 OK\r\ndate: D\r\n";
  const std::vector<std::string> stream = {"status: 200 body: '0123456789'", "", "body: 'b'"};
  EXPECT_EQ(Framed("GET", 11, {"status: 200 body: 'ab'"}), ok + "content-length: 2\r\n\r\nab");
  EXPECT_EQ(Framed("GET", 10, {"status: 200"}),
            ok + "content-length: 0\r\nconnection: keep-alive\r\n\r\n");
  EXPECT_EQ(Framed("GET", 11, {"status: 200 content_length: 2 body: 'a'", "body: 'b'"}),
            ok + "content-length: 2\r\n\r\nab");
  EXPECT_EQ(Framed("GET", 11, stream),
            ok + "transfer-encoding: chunked\r\n\r\na\r\n0123456789\r\n1\r\nb\r\n0\r\n\r\n");
  EXPECT_EQ(Framed("GET", 10, stream), ok + "connection: close\r\n\r\n0123456789b<close>");

  EXPECT_EQ(Framed("HEAD", 11, stream), ok + "\r\n");
  EXPECT_EQ(Framed("HEAD", 11, {"status: 200 body: 'ab'"}), ok + "content-length: 2\r\n\r\n");
  EXPECT_EQ(Framed("HEAD", 11, {"status: 200 content_length: 7"}),
            ok + "content-length: 7\r\n\r\n");
  EXPECT_EQ(Framed("GET", 11, {"status: 204 body: 'null' content_length: 4"}),
            "HTTP/1.1 204 No Content\r\ndate: D\r\n\r\n");
  EXPECT_EQ(Framed("GET", 11, {"status: 304", "body: 'x'"}),
            "HTTP/1.1 304 Not Modified\r\ndate: D\r\n\r\n");
  EXPECT_EQ(HttpDate().At(784111777), "Sun, 06 Nov 1994 08:49:37 GMT");
}

TEST(ResponseFramer, LeavesTheHandlerNoSayOverTheConnection) {
  EXPECT_EQ(Framed("GET", 11, {R"(status: 299 body: 'ab'
                                  headers { name: 'Transfer-Encoding' value: 'chunked' }
                                  headers { name: 'Content-Length' value: '9' }
                                  headers { name: 'connection' value: 'upgrade' }
                                  headers { name: 'Date' value: 'mine' })"}),
            "HTTP/1.1 299 \r\nDate: mine\r\ncontent-length: 2\r\n\r\nab");
}

TEST(ResponseFramer, KeepsAHandlersMistakesOffTheWire) {
  for (const char* piece : {
           R"(status: 200 headers { name: 'a' value: 'b\r\nevil: 1' })",
           R"(status: 200 headers { name: 'a' value: 'evil\0' })",
           R"(status: 200 headers { name: 'evil\0' })",
           R"(status: 200 headers { name: 'evil: 1\na' })",
           R"(status: 200 headers { value: 'evil' })",
           R"(status: 101 body: 'evil')",
           R"(status: 1000 body: 'evil')",
           R"(status: 200 content_length: 3 body: 'evil')",
           R"(status: 200 content_length: 5 body: 'evil')",
       }) {
    const std::string bytes = Framed("GET", 11, {piece});
    EXPECT_THAT(bytes, StartsWith("HTTP/1.1 500 ")) << piece;
    EXPECT_THAT(bytes, HasSubstr("\r\n\r\nthe handler"));
    EXPECT_THAT(bytes, Not(HasSubstr("evil")));
  }
  for (const char* rest : {"body: 'b'", "body: 'bcd'"}) {
    EXPECT_THAT(Framed("GET", 11, {"status: 200 content_length: 3 body: 'a'", rest}),
                EndsWith("\r\n\r\na<cut>"));
  }
}

}  // namespace
}  // namespace covey
