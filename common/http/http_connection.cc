#include "common/http/http_connection.h"

#include <algorithm>
#include <ctime>

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/text.h"

namespace covey {
namespace {

using Outcome = ClientSocket::Outcome;
using Part = RequestParser::Part;

// A request that is no larger is taken however much the others hold.
constexpr size_t kSmallRequestBytes = 16 << 10;

// Up to here, reading a body that nobody wants costs less than a new connection.
constexpr uint64_t kLargestSkippedBody = 256 << 10;

constexpr size_t kLongestLoggedPath = 200;

absl::string_view DateNow(HttpCommons& commons) { return commons.date.At(std::time(nullptr)); }

void WarnOfFault(HttpCommons& commons, absl::string_view path, const std::string& fault) {
  const Instant now = Clock::now();
  if (now < commons.next_warning) return;
  commons.next_warning = now + std::chrono::seconds(1);
  spdlog::warn("cannot send the response for {}: {}", JsonQuote(ToUtf8(path)), fault);
}

}  // namespace

HttpConnection::HttpConnection(HttpCommons& commons, Fd fd, Address client, Address server,
                               const HttpRefusal* refusal)
    : commons_(commons),
      socket_(std::move(fd), absl::MakeSpan(commons.scratch)),
      client_(std::move(client)),
      server_(std::move(server)),
      refusal_(refusal) {}

bool HttpConnection::Serve() {
  socket_.BeginTurn();
  Next next = Next::kKeep;
  while (next == Next::kKeep) {
    SkipEmptyLines(input_);
    if (!input_.empty()) {
      next = Exchange();
      Buffer(0);
      if (closing_ && next == Next::kKeep) next = Next::kLinger;
    } else if (!socket_.readable()) {
      input_.shrink_to_fit();
      return !closing_;
    } else if (socket_.Read(input_, /*deadline=*/Instant()) == Outcome::kGone) {
      return false;
    }
  }
  std::string().swap(input_);
  if (next == Next::kLinger) socket_.Linger(commons_.slow_client_timeout);
  if (next == Next::kReset) socket_.ResetOnClose();
  return false;
}

void HttpConnection::CloseSoon() {
  closing_ = true;
  if (response_) response_->CloseAfter();
}

void HttpConnection::OnPiece(const internal::HttpPiece& piece, bool is_last) {
  if (Buffer(buffered_bytes_ + piece.body().size())) {
    response_->Add(piece, is_last, DateNow(commons_));
  } else {
    response_->Fail(503, "the server is sending too many large responses; try again",
                    DateNow(commons_));
  }
  socket_.Wake();
}

void HttpConnection::OnBroken() {
  response_->Fail(500, "the handler gave no response", DateNow(commons_));
  socket_.Wake();
}

HttpConnection::Next HttpConnection::Exchange() {
  RequestParser parser(commons_.max_header_bytes, commons_.max_body_bytes);
  if (const auto refusal = Receive(parser, Part::kHead)) return Refuse(parser, *refusal);
  if (refusal_) return Refuse(parser, *refusal_);

  ParsedRequest& request = parser.request();
  request.head.set_client_host(client_.host);
  request.head.set_client_port(client_.port);
  request.head.set_server_host(server_.host);
  request.head.set_server_port(server_.port);
  if (const auto answer = commons_.backend.Screen(request.head)) return Decline(parser, *answer);
  if (const auto refusal = CheckRoomToWait(request.length.value_or(0))) {
    return Decline(parser, PlainResponse(refusal->status, refusal->why));
  }

  if (request.expects_continue && !parser.Parse(Part::kBody, input_) && !parser.refusal() &&
      socket_.Write("HTTP/1.1 100 Continue\r\n\r\n", commons_.slow_client_timeout) !=
          Outcome::kDone) {
    return Next::kReset;
  }
  if (const auto refusal = Receive(parser, Part::kBody)) return Refuse(parser, *refusal);
  // A length that is only declared holds no room, so others may have taken it meanwhile.
  if (const auto refusal = CheckRoomToWait(request.body.size())) return Refuse(parser, *refusal);
  return Forward(request);
}

std::optional<HttpRefusal> HttpConnection::CheckRoomToWait(uint64_t body_bytes) const {
  const uint64_t most = commons_.capacity.submitted_bytes;
  if (body_bytes <= kSmallRequestBytes || commons_.submitted_bytes == 0 ||
      commons_.submitted_bytes + body_bytes <= most) {
    return std::nullopt;
  }
  return HttpRefusal{503,
                     absl::StrCat("the bodies of the requests that wait for an answer may take ",
                                  FormatBytes(most), " in all; try again")};
}

std::optional<HttpRefusal> HttpConnection::Receive(RequestParser& parser, Part part) {
  Instant deadline = kNever;
  size_t moved = 0;
  while (!parser.Parse(part, input_)) {
    if (parser.refusal()) return parser.refusal();
    if (!Buffer(input_.size() + parser.held_bytes())) {
      return HttpRefusal{503, "the server is reading too many large requests; try again"};
    }
    if (deadline == kNever || (part == Part::kBody && moved >= HttpCommons::kStrideBytes)) {
      deadline = Clock::now() + commons_.slow_client_timeout;
      moved = 0;
    }
    const size_t before = input_.size();
    const Outcome outcome = socket_.Read(input_, deadline);
    if (outcome == Outcome::kGone) return HttpRefusal{400, "the request ends too soon"};
    if (outcome == Outcome::kLate) {
      return HttpRefusal{408, absl::StrCat("the request came too slowly: slow_client_timeout_s is ",
                                           FormatDuration(commons_.slow_client_timeout))};
    }
    moved += input_.size() - before;
  }
  return std::nullopt;
}

// Records that the connection holds `bytes`, and says whether it may.
bool HttpConnection::Buffer(size_t bytes) {
  commons_.buffered_bytes -= std::exchange(buffered_bytes_, bytes);
  commons_.buffered_bytes += bytes;
  return bytes <= kSmallRequestBytes || commons_.buffered_bytes == bytes ||
         commons_.buffered_bytes <= commons_.capacity.buffered_bytes;
}

HttpConnection::Next HttpConnection::Refuse(RequestParser& parser, const HttpRefusal& refusal) {
  // At once, or every other large request would find the server full too.
  std::string().swap(parser.request().body);
  Buffer(0);
  const bool sent = SendWhole(parser.request().head, PlainResponse(refusal.status, refusal.why),
                              /*keep_alive=*/false);
  return sent ? Next::kLinger : Next::kReset;
}

// Sends the answer of Screen, without waiting for the body.
HttpConnection::Next HttpConnection::Decline(RequestParser& parser,
                                             const internal::HttpPiece& answer) {
  const ParsedRequest& request = parser.request();
  // A client that is not told to continue may send its body or not.
  const bool can_skip =
      parser.Parse(Part::kBody, input_) ||
      (!request.expects_continue && request.length && *request.length <= kLargestSkippedBody);
  const bool keep_alive = can_skip && request.keep_alive && !closing_;
  if (!SendWhole(request.head, answer, keep_alive)) return Next::kReset;
  return keep_alive && !Receive(parser, Part::kBody) ? Next::kKeep : Next::kLinger;
}

bool HttpConnection::SendWhole(const internal::HttpRequest& request,
                               const internal::HttpPiece& piece, bool keep_alive) {
  ResponseFramer response(request, keep_alive);
  response.Add(piece, /*is_last=*/true, DateNow(commons_));
  return socket_.Write(response.TakeOutput().bytes, commons_.slow_client_timeout) == Outcome::kDone;
}

HttpConnection::Next HttpConnection::Forward(ParsedRequest& request) {
  if (input_.capacity() > kSmallRequestBytes && input_.empty()) input_.shrink_to_fit();
  const std::string path = request.head.path().substr(0, kLongestLoggedPath);
  ResponseFramer response(request.head, request.keep_alive && !closing_);
  response_ = &response;
  ticket_ = ++commons_.last_ticket;
  probed_ = false;

  // A client may have given up before its request was even read.
  bool sent = !socket_.finished() || Probe();
  if (sent) {
    const size_t body_bytes = request.body.size();
    commons_.submitted_bytes += body_bytes;
    commons_.waiting.emplace(ticket_, this);
    commons_.backend.Submit(ticket_, std::move(request.head), std::move(request.body));
    Buffer(input_.size());
    sent = Relay();
    if (commons_.waiting.erase(ticket_) > 0) commons_.backend.Abandon(ticket_);
    commons_.submitted_bytes -= body_bytes;
  }
  response_ = nullptr;

  if (!response.fault().empty()) WarnOfFault(commons_, path, response.fault());
  if (!sent) return Next::kReset;
  if (response.state() == ResponseFramer::State::kCut) {
    return response.ends_by_closing() ? Next::kReset : Next::kLinger;
  }
  if (response.keep_alive()) return Next::kKeep;
  const bool may_send_more = request.keep_alive || !input_.empty() || socket_.readable();
  return may_send_more ? Next::kLinger : Next::kClose;
}

// Sends the response as it comes, to its end. False if the client is gone or too slow.
bool HttpConnection::Relay() {
  using State = ResponseFramer::State;
  while (true) {
    if (response_->has_output()) {
      if (!Flush()) return false;
    } else if (response_->state() == State::kWhole || response_->state() == State::kCut) {
      return true;
    } else if (socket_.broken() || (socket_.finished() && !probed_)) {
      if (!Probe()) return false;
    } else {
      socket_.Wait();
    }
  }
}

bool HttpConnection::Flush() {
  const ResponseFramer::Output output = response_->TakeOutput();
  absl::string_view rest = output.bytes;
  uint64_t owed = output.body_bytes;
  probed_ |= socket_.finished() && !rest.empty();
  do {
    const absl::string_view stride = rest.substr(0, HttpCommons::kStrideBytes);
    if (socket_.Write(stride, commons_.slow_client_timeout) != Outcome::kDone) return false;
    rest.remove_prefix(stride.size());
    const uint64_t credit = rest.empty() ? owed : std::min<uint64_t>(owed, stride.size());
    owed -= credit;
    if (credit > 0 && commons_.waiting.contains(ticket_)) commons_.backend.Credit(ticket_, credit);
  } while (!rest.empty());
  Buffer(buffered_bytes_ - std::min<size_t>(buffered_bytes_, output.body_bytes));
  return true;
}

// Whether a client that has finished may still be listening. One that has hung up looks the same as
// one that has only shut its own side, until it is sent something: then it resets the connection.
bool HttpConnection::Probe() {
  return !socket_.broken() && response_->AddEarlyBytes() && Flush() && !socket_.IsBrokenNow();
}

}  // namespace covey
