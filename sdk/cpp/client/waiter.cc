#include "sdk/cpp/client/waiter.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "common/futex.h"

namespace covey::client {
namespace {

constexpr Duration kInterruptInterval = std::chrono::milliseconds(200);

thread_local Parker* current_parker = nullptr;
thread_local CurrentCall current_call;

}  // namespace

Parker::Parker() { current_parker = this; }
Parker::~Parker() { current_parker = nullptr; }

Parker* CurrentParker() { return current_parker; }
CurrentCall& CurrentCall::Get() { return current_call; }

void Waiter::Wake(Errands& errands) {
  switch (state_.exchange(kWoken)) {
    case kSleeping:
      FutexWake(state_);
      break;
    case kParked:
      errands.Add(std::move(unpark_));
      break;
    case kPolling:
      eventfd_write(bell_, 1);
      break;
    default:
      break;
  }
}

bool Waiter::Sleep(Instant until) {
  if (!Move(kAwake, kSleeping)) return false;
  const bool signalled = FutexWait(state_, kSleeping, until);
  Move(kSleeping, kAwake);
  return signalled;
}

void Waiter::Park(Parker& parker, Instant until) {
  const CurrentCall own_call = current_call;
  parker.Park(until, [this](std::function<void()> unpark) {
    unpark_ = std::move(unpark);
    if (!Move(kAwake, kParked)) unpark_();
  });
  Move(kParked, kAwake);
  current_call = own_call;
}

bool Waiter::BeginPolling(int bell) {
  bell_ = bell;
  return Move(kAwake, kPolling);
}

Instant NextCheck(const Patience& patience) {
  if (!patience.interrupted) return patience.deadline;
  return std::min(patience.deadline, Clock::now() + kInterruptInterval);
}

absl::Status Check(const Patience& patience) {
  if (patience.interrupted && patience.interrupted()) {
    return absl::CancelledError("the wait was interrupted");
  }
  if (Clock::now() >= patience.deadline) return absl::DeadlineExceededError("the wait timed out");
  return absl::OkStatus();
}

}  // namespace covey::client
