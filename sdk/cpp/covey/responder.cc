#include "sdk/cpp/covey/responder.h"

#include <atomic>
#include <memory>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "common/protocol.h"
#include "common/url.h"
#include "covey/covey.h"
#include "sdk/cpp/client/replica.h"
#include "sdk/cpp/covey/running.h"

namespace covey::inline sdk {
namespace {

// Abseil's view is the standard one only in some builds.
absl::string_view ToAbseil(std::string_view text) { return {text.data(), text.size()}; }

std::string FromForm(absl::string_view text) {
  return WithoutEscapes(absl::StrReplaceAll(text, {{"+", " "}}));
}

std::optional<std::string> FindHeader(const serve::Headers& headers, absl::string_view wanted) {
  for (const auto& [name, value] : headers) {
    if (absl::EqualsIgnoreCase(name, wanted)) return value;
  }
  return std::nullopt;
}

absl::StatusOr<internal::HttpPiece> ToHead(int status, const serve::Headers& headers) {
  if (status < 200 || status > 599) {
    return absl::InvalidArgumentError(
        absl::StrCat("the response's status is ", status, ", but must be from 200 to 599"));
  }
  internal::HttpPiece head;
  head.set_status(status);
  const auto add = [&](const std::string& name, const std::string& value) {
    internal::HttpHeader& header = *head.add_headers();
    header.set_name(name);
    header.set_value(value);
  };
  for (const auto& [name, value] : headers) add(name, value);
  if (!FindHeader(headers, "content-type")) add("content-type", "text/plain; charset=utf-8");
  return head;
}

}  // namespace

std::optional<std::string> serve::Request::Header(std::string_view name) const {
  return FindHeader(headers, ToAbseil(name));
}

std::optional<std::string> serve::Request::Query(std::string_view name) const {
  for (const absl::string_view parameter : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    if (FromForm(parts.first) == name) return FromForm(parts.second);
  }
  return std::nullopt;
}

serve::Request ToRequest(const internal::HttpRequest& message, absl::string_view body) {
  serve::Request request = {.method = message.method(),
                            .path = WithoutEscapes(message.path()),
                            .route_prefix = message.route_prefix(),
                            .query = message.query(),
                            .body = {body.data(), body.size()},
                            .client = message.client_host()};
  request.headers.reserve(message.headers_size());
  for (const internal::HttpHeader& header : message.headers()) {
    request.headers.emplace_back(header.name(), header.value());
  }
  return request;
}

absl::Status HttpResponder::Send(const serve::Response& response) {
  return SendPart(ToHead(response.status, response.headers), response.body, /*is_last=*/true);
}

absl::Status HttpResponder::Begin(int status, const serve::Headers& headers) {
  if (state_ != State::kSilent) {
    status_.Update(absl::FailedPreconditionError("call Begin only once, and before any Write"));
  }
  return SendPart(ToHead(status, headers), "", /*is_last=*/false);
}

absl::Status HttpResponder::Write(std::string_view bytes) {
  if (state_ == State::kSilent) COVEY_RETURN_IF_ERROR(Begin(200, {}));
  absl::string_view rest = ToAbseil(bytes);
  do {
    const absl::string_view part = rest.substr(0, kLargestInlineValue);
    WaitForRoom();
    COVEY_RETURN_IF_ERROR(SendPart(internal::HttpPiece(), part, /*is_last=*/false));
    rest.remove_prefix(part.size());
  } while (!rest.empty());
  return absl::OkStatus();
}

absl::Status HttpResponder::End() {
  if (state_ == State::kEnded) return absl::OkStatus();
  if (state_ == State::kSilent) return Send({});
  return SendPart(internal::HttpPiece(), "", /*is_last=*/true);
}

absl::Status HttpResponder::SendPart(absl::StatusOr<internal::HttpPiece> head,
                                     absl::string_view body, bool is_last) {
  status_.Update(head.status());
  if (CallIsCancelled()) status_.Update(absl::CancelledError("the request was cancelled"));
  if (status_.ok()) status_ = replica_.Respond(call_, *std::move(head), body, is_last);
  if (status_.ok()) state_ = is_last ? State::kEnded : State::kBegun;
  return status_;
}

void HttpResponder::WaitForRoom() {
  // A cancel may end the wait, and the call, before `wake` has been called.
  const auto woken = std::make_shared<std::atomic<bool>>(false);
  const auto wake = [woken, call = call_] {
    *woken = true;
    WakeCall(call);
  };
  if (!replica_.HasRoom(call_, wake)) WaitInCall([&] { return woken->load(); }, kNever);
}

}  // namespace covey::inline sdk
