#include "cli/web/fetch.h"

#include <vector>

#include <absl/strings/str_cat.h>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "common/join_string.h"
#include "common/loop.h"
#include "common/text.h"
#include "common/tunnel/stream.h"

namespace covey::cli {
namespace {

namespace http = boost::beast::http;
using Response = http::response<http::string_body>;

// The head may have to read millions of trials before it answers.
constexpr Duration kLongestSilence = std::chrono::minutes(5);
constexpr uint64_t kLargestAnswer = uint64_t{2} << 30;

absl::StatusOr<Response> Exchange(Stream& stream, absl::string_view request) {
  Event changed;
  const FdWatch watch(stream.fd(), changed);
  http::response_parser<http::string_body> parser;
  parser.body_limit(kLargestAnswer);
  parser.eager(true);
  std::vector<char> buffer(64 << 10);
  std::string input;
  while (!parser.is_done()) {
    const bool sends = !request.empty();
    const std::optional<size_t> moved =
        sends ? stream.Write(request) : stream.Read(absl::MakeSpan(buffer));
    if (!moved) return absl::UnavailableError("it closed the connection");
    if (*moved == 0) {
      if (changed.Wait(Clock::now() + kLongestSilence)) continue;
      return absl::UnavailableError("it was silent for " + FormatDuration(kLongestSilence));
    }
    if (sends) {
      request.remove_prefix(*moved);
      continue;
    }
    input.append(buffer.data(), *moved);
    boost::beast::error_code error;
    input.erase(0, parser.put(boost::asio::buffer(input), error));
    if (error && error != http::error::need_more) {
      return absl::UnavailableError(error.message());
    }
  }
  return parser.release();
}

// Empty if `json` has no such text.
std::string MemberOf(const std::string& json, const std::string& name) {
  google::protobuf::Struct object;
  if (!google::protobuf::util::JsonStringToMessage(json, &object).ok()) return "";
  return (*object.mutable_fields())[name].string_value();
}

}  // namespace

absl::StatusOr<std::string> Fetch(const Address& head, const std::string& join_string,
                                  const std::string& method, const std::string& target) {
  const JoinString join = JoinString::Parse(join_string);
  ThreadPool resolver(1);
  COVEY_ASSIGN_OR_RETURN(Stream stream, DialHead(head, join.pin, resolver));
  absl::StatusOr<Response> response =
      Exchange(stream, absl::StrCat(method, " ", target, " HTTP/1.1\r\nhost: ", head.ToString(),
                                    "\r\nauthorization: Bearer ", join.token,
                                    "\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"));
  COVEY_RETURN_IF_ERROR(
      WithContext(response.status(), "no answer over HTTP from the head at " + head.ToString()));
  if (response->result() == http::status::ok) return std::move(response->body());
  const std::string error = MemberOf(response->body(), "error");
  return absl::UnknownError(error.empty() ? response->body() : error);
}

absl::StatusOr<std::string> FetchTicket(const Address& head, const std::string& join_string) {
  COVEY_ASSIGN_OR_RETURN(const std::string json, Fetch(head, join_string, "POST", "/api/ticket"));
  return MemberOf(json, "ticket");
}

}  // namespace covey::cli
