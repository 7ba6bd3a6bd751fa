#include "worker/runtime/experiment_calls.h"

#include <absl/strings/str_cat.h>

#include "common/protocol.h"
#include "common/text.h"

namespace covey::worker {
namespace {

// It must fit in one message, with its reply around it.
constexpr size_t kLargestAnswer = kLargestFrame - 1024;

}  // namespace

void ExperimentCalls::Ask(ProcessId process, uint64_t number, const internal::Origin& origin,
                          internal::ExperimentCall call) {
  Pending& pending = pending_[++last_ticket_] = {process, number};
  if (call.has_program()) {
    *call.mutable_program()->mutable_origin() = origin;
    // They stay shared while the process holds them, so a new head hears of them too.
    const auto share = [&](ObjectId id) {
      objects_.Pin(pending.pins.emplace_back(id));
      objects_.Share(id);
    };
    ForEachInput(call.program().call(), share);
    ForEachAttachment(call.program().environment(), share);
  }
  world_.Ask(last_ticket_, std::move(call));
}

void ExperimentCalls::OnAnswer(uint64_t ticket, internal::ExperimentAnswer answer) {
  if (!pending_.contains(ticket)) return;
  const Pending pending = Take(ticket);
  const size_t size = answer.ByteSizeLong();
  if (size > kLargestAnswer) {
    answer.Clear();
    answer.set_code(static_cast<int>(absl::StatusCode::kResourceExhausted));
    answer.set_error(absl::StrCat("the head's answer has ", FormatBytes(size),
                                  ", and a program can be sent at most ",
                                  FormatBytes(kLargestAnswer)));
  }
  internal::Reply& reply = *mail_.ToProcess(pending.process, size).add_replies();
  reply.set_number(pending.number);
  reply.mutable_experiment()->Swap(&answer);
}

void ExperimentCalls::OnProcessGone(ProcessId process) {
  for (auto next = pending_.begin(); next != pending_.end();) {
    const auto& [ticket, pending] = *next++;
    if (pending.process != process) continue;
    world_.CancelAsk(ticket);
    Take(ticket);
  }
}

ExperimentCalls::Pending ExperimentCalls::Take(uint64_t ticket) {
  Pending pending = std::move(pending_.extract(ticket).mapped());
  for (const ObjectId id : pending.pins) objects_.Unpin(id);
  return pending;
}

}  // namespace covey::worker
