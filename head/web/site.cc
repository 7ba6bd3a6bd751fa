#include "head/web/site.h"

#include <algorithm>
#include <variant>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/struct.pb.h>

#include "common/plain_answer.h"
#include "common/rpc/bearer.h"
#include "common/text.h"
#include "head/web/files.h"
#include "head/web/json.h"

namespace covey::head {
namespace {

constexpr char kJsonType[] = "application/json";
constexpr char kHtmlType[] = "text/html; charset=utf-8";

void AddHeader(internal::HttpPiece& piece, const char* name, const char* value) {
  internal::HttpHeader& header = *piece.add_headers();
  header.set_name(name);
  header.set_value(value);
}

internal::HttpPiece GuardedAnswer(uint32_t status, std::string body, const char* type) {
  internal::HttpPiece piece = PlainAnswer(status, std::move(body), type);
  AddHeader(piece, "content-security-policy",
            "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
            "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
  AddHeader(piece, "x-content-type-options", "nosniff");
  AddHeader(piece, "referrer-policy", "no-referrer");
  AddHeader(piece, "cross-origin-opener-policy", "same-origin");
  AddHeader(piece, "cross-origin-resource-policy", "same-origin");
  AddHeader(piece, "cache-control", "no-store");
  return piece;
}

internal::HttpPiece ErrorAnswer(uint32_t status, absl::string_view why) {
  internal::HttpPiece piece =
      GuardedAnswer(status, absl::StrCat(R"({"error":)", JsonQuote(ToUtf8(why)), "}"), kJsonType);
  if (status == 401) AddHeader(piece, "www-authenticate", "Bearer");
  return piece;
}

uint32_t HttpStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kAborted:
      return 409;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kResourceExhausted:
      return 503;
    default:
      return 500;
  }
}

absl::string_view BearerIn(const internal::HttpRequest& request) {
  for (const internal::HttpHeader& header : request.headers()) {
    if (header.name() == "authorization") return BearerOf(header.value()).value_or("");
  }
  return {};
}

}  // namespace

struct Site::Route {
  enum class Pass { kSession, kTicket };
  using File = absl::string_view (*)();
  using Call = WebApi::Method WebApi::*;

  absl::string_view path;
  absl::string_view method;
  std::variant<File, Pass, Call> handler;
  const char* type = kJsonType;
};

const Site::Route* Site::FindRoute(const std::string& path) {
  static const Route kRoutes[] = {
      {"/", "GET", PageHtml, kHtmlType},
      {"/app.js", "GET", PageScript, "text/javascript; charset=utf-8"},
      {"/app.css", "GET", PageStyle, "text/css; charset=utf-8"},
      {"/api/session", "POST", Route::Pass::kSession},
      {"/api/ticket", "POST", Route::Pass::kTicket},
      {"/api/cluster", "GET", &WebApi::Cluster},
      {"/api/serve", "GET", &WebApi::Serving},
      {"/api/experiments", "GET", &WebApi::Experiments},
      {"/api/experiment", "GET", &WebApi::Details},
      {"/api/why", "GET", &WebApi::Why},
      {"/api/trials", "GET", &WebApi::Trials},
      {"/api/trial", "GET", &WebApi::Trial},
      {"/api/curves", "GET", &WebApi::Curves},
      {"/api/log", "GET", &WebApi::Log},
      {"/api/csv", "GET", &WebApi::Csv, "text/csv; charset=utf-8"},
      {"/api/report", "GET", &WebApi::Report, kHtmlType},
      {"/api/stop", "POST", &WebApi::Stop},
      {"/api/resume", "POST", &WebApi::Resume},
      {"/metrics", "GET", &WebApi::Metrics, "text/plain; version=0.0.4; charset=utf-8"},
  };
  const Route* found = std::ranges::find(kRoutes, absl::string_view(path), &Route::path);
  return found == std::end(kRoutes) ? nullptr : found;
}

std::optional<internal::HttpPiece> Site::Screen(const internal::HttpRequest& request) {
  const Route* route = FindRoute(request.path());
  if (!route) return ErrorAnswer(404, "there is no such page; the dashboard is at /");
  if (request.method() != route->method &&
      !(request.method() == "HEAD" && route->method == "GET")) {
    internal::HttpPiece answer =
        ErrorAnswer(405, absl::StrCat(route->path, " takes only ", route->method));
    AddHeader(answer, "allow", route->method == "GET" ? "GET, HEAD" : "POST");
    return answer;
  }
  // All else is the same for everyone, or checks a secret of its own.
  if (!std::holds_alternative<Route::Call>(route->handler)) return std::nullopt;
  const absl::string_view bearer = BearerIn(request);
  if (passes_.Admits(bearer, Clock::now())) return std::nullopt;
  return ErrorAnswer(401, bearer.empty()
                              ? "there is no token: send the header \"Authorization: Bearer TOKEN\""
                              : "the token is wrong, or the session has ended");
}

internal::HttpPiece Site::Answer(const internal::HttpRequest& request, std::string body) {
  const Route& route = *FindRoute(request.path());
  WebApi::Answer answer;
  if (const auto* file = std::get_if<Route::File>(&route.handler)) {
    answer = std::string((*file)());
  } else if (const auto* pass = std::get_if<Route::Pass>(&route.handler)) {
    answer = *pass == Route::Pass::kSession ? SignIn(body) : GiveTicket(request);
  } else {
    answer =
        (api_.*std::get<Route::Call>(route.handler))({Query(request.query()), std::move(body)});
  }
  if (!answer.ok()) return ErrorAnswer(HttpStatusOf(answer.status()), answer.status().message());
  return GuardedAnswer(200, *std::move(answer), route.type);
}

WebApi::Answer Site::SignIn(const std::string& body) {
  google::protobuf::Struct given;
  // The parser's own error would repeat the secret.
  const bool parsed = parser_.Run([&] { return ParseProtoJson(body, given).ok(); });
  const bool has_ticket = given.fields().contains("ticket");
  if (!parsed || (!has_ticket && !given.fields().contains("token"))) {
    return absl::InvalidArgumentError("the body must be JSON with a \"ticket\" or a \"token\"");
  }
  const absl::string_view secret =
      absl::StripAsciiWhitespace(given.fields().at(has_ticket ? "ticket" : "token").string_value());
  const std::optional<std::string> key = has_ticket ? passes_.KeyForTicket(secret, Clock::now())
                                                    : passes_.KeyForToken(secret, Clock::now());
  if (key) return absl::StrCat(R"({"key":")", *key, R"("})");
  return absl::UnauthenticatedError(
      has_ticket ? "this link has been used or is too old; get another with `covey dashboard`"
                 : "the token is wrong");
}

WebApi::Answer Site::GiveTicket(const internal::HttpRequest& request) {
  const std::optional<std::string> ticket = passes_.TicketFor(BearerIn(request), Clock::now());
  if (!ticket) return absl::UnauthenticatedError("only the cluster's token gets a ticket");
  return absl::StrCat(R"({"ticket":")", *ticket, R"("})");
}

}  // namespace covey::head
