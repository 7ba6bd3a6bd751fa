// How the router's requests end: with an answer, a failure, a cancel or a deadline.

#include <absl/strings/str_cat.h>

#include "common/serve_options.h"
#include "worker/runtime/http_answers.h"
#include "worker/runtime/router.h"

namespace covey::worker {
namespace {

// By then, what its process held has been let go.
constexpr Duration kTimeToLetGo = std::chrono::milliseconds(1);

uint64_t TicketOf(const PendingCall& request) { return request.serial() - kFirstHttpSerial; }

internal::Value NoResponse() {
  return FailedValue(internal::Failure::SYSTEM, "the replica's answer is no HTTP response");
}

}  // namespace

// Answers.

bool Router::OnItem(PendingCall& request, const internal::Value& item) {
  if (request.cancelled) return false;
  SetDeadline(request, TimeoutOf(request));
  if (!request.call->has_http()) {
    // A stream that nobody can read any more might keep its slot for good.
    if (objects_.Has(request.tail()) || IsAwaited(request)) return request.call->streaming();
    Cancel(request);
    return false;
  }
  if (!SendPiece(request, item, false)) Abort(request, NoResponse());
  return false;
}

void Router::OnFinish(PendingCall& request, internal::Finish& finish) {
  Deployment& deployment = DeploymentOf(request);
  auto& results = *finish.mutable_results();
  if (results.size() == 1 && results[0].has_failure()) {
    Fail(request, std::move(results[0]));
    End(request);
  } else if (request.call->has_http()) {
    if (!request.cancelled && results.size() == 1 && SendPiece(request, results[0], true)) {
      Conclude(request, nullptr);
    } else {
      Fail(request, NoResponse());
    }
    for (const internal::Value& result : results) objects_.Discard(result);
    End(request);
  } else {
    if (!request.cancelled) Conclude(request, nullptr);
    deployment.meter.OnDeparture(timers_.now());
    calls_.Finish(request, finish);
  }
  Advance(deployment);
}

bool Router::SendPiece(PendingCall& request, const internal::Value& value, bool is_last) {
  internal::HttpPiece piece;
  if (value.has_blob() || !piece.ParseFromString(value.data())) return false;
  if (request.progress->items == 0 && piece.status() == 0) return false;
  ++request.progress->items;
  world_.Respond(TicketOf(request), std::move(piece), is_last);
  return true;
}

void Router::Credit(PendingCall& request, uint64_t bytes) {
  if (request.cancelled || request.lease == LeaseId{}) return;
  SetDeadline(request, TimeoutOf(request));
  internal::PeerItem::Credit& credit = *mail_.ToPeer(request.host).mutable_credit();
  credit.set_lease(Raw(request.lease));
  *credit.mutable_call() = request.call->id();
  credit.set_bytes(bytes);
}

// Failures.

void Router::Conclude(PendingCall& request, const internal::Failure* failure) {
  SetDeadline(request, std::nullopt);
  Deployment& deployment = DeploymentOf(request);
  deployment.meter.OnOutcome(failure, timers_.now() - request.progress->arrived);
  if (request.lease == LeaseId{}) return;
  const bool was_given_up = failure && (failure->kind() == internal::Failure::CANCELLED ||
                                        failure->kind() == internal::Failure::EXPIRED);
  deployment.queue.OnOutcome(request, was_given_up, timers_.now());
}

void Router::Fail(PendingCall& request, internal::Value failure) {
  if (std::exchange(request.cancelled, true)) return;
  Conclude(request, &failure.failure());
  Tell(request, std::move(failure));
}

void Router::Tell(PendingCall& request, internal::Value failure) {
  if (!request.call->has_http()) return calls_.FailResults(request, std::move(failure));
  if (request.progress->items > 0) return world_.BreakResponse(TicketOf(request));
  world_.Respond(TicketOf(request), AnswerFor(failure.failure().kind()), true);
}

void Router::Abort(PendingCall& request, internal::Value failure) {
  if (request.cancelled) return;
  Fail(request, std::move(failure));
  if (request.lease == LeaseId{}) return End(request);
  internal::Cancel cancel;
  cancel.set_recursive(true);
  calls_.SendCancel(request, std::move(cancel));
}

void Router::End(PendingCall& request) {
  DeploymentOf(request).meter.OnDeparture(timers_.now());
  calls_.Remove(request);
}

void Router::Cancel(PendingCall& request) {
  Abort(request, Cancellation("the request to " + DeploymentTitle(request.call->deployment())));
}

void Router::OnCallerGone(ProcessId process) {
  const auto is_busy = [](const auto& entry) { return entry.second.meter.present() > 0; };
  if (std::ranges::none_of(deployments_, is_busy)) return;
  timers_.After(kTimeToLetGo, [this, process] {
    for (const uint64_t serial : calls_.Select([&](const PendingCall& call) {
           return call.IsRequest() && call.caller == process && !IsAwaited(call);
         })) {
      PendingCall& request = *calls_.Find(serial);
      request.IsRouted() ? Cancel(request) : calls_.Remove(request);
    }
  });
}

bool Router::IsAwaited(const PendingCall& request) const {
  return objects_.Has(ObjectId::Of(request.call->id()).Plus(request.call->returns() - 1));
}

// Deadlines.

void Router::SetHttpOptions(const v1::HttpOptions& options) {
  http_timeout_.reset();
  if (options.has_request_timeout_s()) http_timeout_ = FromSeconds(options.request_timeout_s());
}

std::optional<Duration> Router::TimeLimitOf(const v1::DeploymentOptions& options) const {
  return options.has_request_timeout_s() ? FromSeconds(options.request_timeout_s()) : http_timeout_;
}

std::optional<Duration> Router::TimeoutOf(const PendingCall& request) {
  const std::optional<v1::DeploymentOptions>& options = DeploymentOf(request).options;
  const bool expires = options && (request.call->has_http() || options->has_request_timeout_s());
  return expires ? TimeLimitOf(*options) : std::nullopt;
}

void Router::SetDeadline(PendingCall& request, std::optional<Duration> timeout) {
  if (request.progress->deadline != kNever)
    deadlines_.erase({request.progress->deadline, request.serial()});
  request.progress->deadline = timeout ? timers_.now() + *timeout : kNever;
  if (timeout) deadlines_.emplace(request.progress->deadline, request.serial());
}

void Router::Expire(PendingCall& request) {
  const char* stage = request.lease == LeaseId{} ? " waited for a replica" : " had no answer";
  Abort(request,
        FailedValue(internal::Failure::EXPIRED,
                    absl::StrCat("the request to ", DeploymentTitle(request.call->deployment()),
                                 stage, " for longer than its request_timeout_s")));
}

}  // namespace covey::worker
