#include "sdk/cpp/covey/turns.h"

#include <memory>

#include "common/loop.h"
#include "covey/covey.h"
#include "sdk/cpp/covey/running.h"
#include "sdk/cpp/covey/session.h"

namespace covey::inline sdk {
namespace {

thread_local Turns* current_turns = nullptr;

}  // namespace

ObjectId& CurrentCall() {
  thread_local ObjectId call;
  return call;
}

Turns* Turns::Current() { return current_turns; }

Turns::Turns(client::Client& client) : client_(client), loop_(Loop::Current()) {
  current_turns = this;
}

Turns::~Turns() { current_turns = nullptr; }

void Turns::Serve(uint32_t limit, absl::FunctionRef<std::optional<client::Incoming>()> next,
                  absl::FunctionRef<void(const client::Incoming&)> run) {
  uint32_t running = 0;
  Condition finished;
  FiberGroup fibers;
  for (;;) {
    Resume(ObjectId());
    std::optional<client::Incoming> incoming = next();
    if (!incoming) break;
    ++running;
    fibers.Spawn([&, incoming = *std::move(incoming)] {
      Resume(ObjectId::Of(incoming.call.id()));
      run(incoming);
      --running;
      finished.NotifyAll();
    });
    // The call starts before the next one is taken, and if it never waits its stack is reused.
    Yield();
    while (running >= limit) finished.Wait();
  }
  is_closing_ = true;
  for (const auto& [call, condition] : suspended_) condition->NotifyAll();
}

void Turns::Suspend(Condition& condition, Instant deadline) {
  const ObjectId call = CurrentCall();
  const Waiting waiting;
  suspended_[call] = &condition;
  condition.Wait(deadline);
  suspended_.erase(call);
  Resume(call);
}

void Turns::Wake(ObjectId call) {
  loop_.Post([this, call] {
    if (const auto found = suspended_.find(call); found != suspended_.end()) {
      found->second->NotifyAll();
    }
  });
}

void Turns::Park(Instant deadline, absl::FunctionRef<void(std::function<void()>)> arm) {
  const ObjectId call = CurrentCall();
  const Waiting waiting;
  const auto woken = std::make_shared<Event>();
  arm([&loop = loop_, woken] { loop.Post([woken] { woken->Notify(); }); });
  woken->Wait(deadline);
  Resume(call);
}

// What is kept for each thread has to follow the fibers.
void Turns::Resume(ObjectId call) {
  CurrentCall() = call;
  client_.SetCurrentCall(call, call == ObjectId() ? 0 : 1);
}

struct ConditionVariable::Waiters {
  Condition condition;
};

ConditionVariable::ConditionVariable() : waiters_(std::make_unique<Waiters>()) {}

ConditionVariable::~ConditionVariable() = default;

absl::Status ConditionVariable::Wait(absl::FunctionRef<bool()> ready, absl::Duration timeout) {
  const Instant deadline = DeadlineAfter(timeout);
  Turns* const turns = Turns::Current();
  while (!ready()) {
    if (!turns) {
      return absl::FailedPreconditionError(
          "no other call can run while this one waits for a condition; wait in a method of an "
          "actor whose max_concurrency is above 1");
    }
    if (CallIsCancelled()) return absl::CancelledError("the call was cancelled");
    if (turns->is_closing()) return absl::CancelledError("the actor is exiting");
    if (Clock::now() >= deadline) {
      return absl::DeadlineExceededError("the condition did not hold in time");
    }
    turns->Suspend(waiters_->condition, deadline);
  }
  return absl::OkStatus();
}

void ConditionVariable::NotifyAll() { waiters_->condition.NotifyAll(); }

}  // namespace covey::inline sdk
