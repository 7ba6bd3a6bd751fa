#include "sdk/cpp/client/requests.h"

#include "common/protocol.h"

namespace covey::client {

absl::StatusOr<std::shared_ptr<Exchange>> Requests::Start(internal::Request request) {
  COVEY_RETURN_IF_ERROR(connection_.status());
  auto exchange = std::make_shared<Exchange>();
  if (request.has_allocate()) exchange->allocated = ObjectId::Of(request.allocate().id());
  {
    const std::lock_guard lock(mutex_);
    request.set_number(++last_number_);
    unanswered_.emplace(last_number_, exchange);
  }
  internal::FromProcess message;
  *message.mutable_request() = std::move(request);

  // OnEnd may have come just before the entry was made.
  absl::Status sent = connection_.status();
  if (sent.ok()) sent = connection_.sender().Send(message, Sender::Haste::kBatched);
  if (sent.ok()) return exchange;
  const std::lock_guard lock(mutex_);
  unanswered_.erase(message.request().number());
  return sent;
}

absl::Status Requests::Await(Exchange& exchange, const Patience& patience) {
  COVEY_RETURN_IF_ERROR(connection_.Await(exchange.waiter, patience));
  if (!exchange.answered) return connection_.status();
  return exchange.reply.has_failure() ? ToStatus(exchange.reply.failure()) : absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Exchange>> Requests::Ask(internal::Request request,
                                                        const Patience& patience) {
  COVEY_ASSIGN_OR_RETURN(std::shared_ptr<Exchange> exchange, Start(std::move(request)));
  COVEY_RETURN_IF_ERROR(Await(*exchange, patience));
  return exchange;
}

absl::StatusOr<ObjectId> Requests::NewIds(uint64_t count) {
  std::unique_lock lock(mutex_);
  if (ids_left_ < count) {
    lock.unlock();
    internal::Request request;
    request.set_more_serials(true);
    COVEY_ASSIGN_OR_RETURN(const auto exchange, Ask(std::move(request), {}));
    lock.lock();
    next_id_.serial = exchange->reply.first_serial();
    ids_left_ = kSerialsInABlock;
  }
  ids_left_ -= count;
  return std::exchange(next_id_, next_id_.Plus(count));
}

void Requests::OnWelcome(const internal::ToProcess::Welcome& welcome) {
  const std::lock_guard lock(mutex_);
  next_id_ = {NodeId{welcome.node()}, welcome.first_serial()};
  ids_left_ = kSerialsInABlock;
}

void Requests::OnReply(internal::Reply& reply, Errands& errands) {
  std::unique_lock lock(mutex_);
  const auto entry = unanswered_.extract(reply.number());
  lock.unlock();
  if (entry.empty()) return;

  Exchange& exchange = *entry.mapped();
  if (!reply.has_failure()) {
    if (exchange.allocated) {
      exchange.pin = connection_.AcceptPin(*exchange.allocated);
    } else if (reply.value().has_blob()) {
      exchange.pin = connection_.AcceptPin(ObjectId::Of(reply.value().blob().id()));
    }
    if (reply.control().has_actor()) {
      exchange.actor = connection_.references()->Accept(ObjectId::Of(reply.control().actor().id()));
    }
  }
  exchange.reply.Swap(&reply);
  exchange.answered = true;
  exchange.waiter.Wake(errands);
}

void Requests::OnEnd(Errands& errands) {
  const std::lock_guard lock(mutex_);
  for (const auto& [number, exchange] : unanswered_) exchange->waiter.Wake(errands);
  unanswered_.clear();
}

}  // namespace covey::client
