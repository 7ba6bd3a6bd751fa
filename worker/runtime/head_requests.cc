#include "worker/runtime/head_requests.h"

namespace covey::worker {

void HeadRequests::Ask(Asker asker, internal::Origin origin, internal::Control control) {
  Pending& pending = pending_[++last_number_];
  pending.asker = asker;
  const auto share = [&](ObjectId id) {
    objects_.Pin(pending.pins.emplace_back(id));
    objects_.Share(id);
  };
  const auto share_inputs = [&](const internal::ActorSpec& spec) {
    ForEachInput(spec.constructor(), share);
    ForEachAttachment(spec.environment(), share);
  };
  if (control.has_create_actor()) {
    share(ObjectId::Of(control.create_actor().spec().constructor().id()));
    share_inputs(control.create_actor().spec());
  }
  if (control.serve().has_done()) share(ObjectId::Of(control.serve().done()));
  for (const auto& deployment : control.serve().deploy().deployments()) {
    share_inputs(deployment.actor());
  }
  if (control.has_create_group()) share(ObjectId::Of(control.create_group().id()));
  pending.ask.set_number(last_number_);
  *pending.ask.mutable_origin() = std::move(origin);
  *pending.ask.mutable_control() = std::move(control);
  Send(pending);
}

void HeadRequests::Send(const Pending& pending) {
  *mail_.ToHead(pending.ask.ByteSizeLong()).mutable_ask() = pending.ask;
}

std::optional<HeadRequests::Asker> HeadRequests::OnAnswer(uint64_t number) {
  const auto pending = pending_.extract(number);
  if (!pending) return std::nullopt;
  for (const ObjectId id : pending.mapped().pins) objects_.Unpin(id);
  return pending.mapped().asker;
}

std::vector<uint64_t> HeadRequests::Unanswered() const {
  std::vector<uint64_t> numbers;
  numbers.reserve(pending_.size());
  for (const auto& [number, pending] : pending_) numbers.push_back(number);
  return numbers;
}

void HeadRequests::Resync() {
  for (const auto& [number, pending] : pending_) Send(pending);
}

}  // namespace covey::worker
