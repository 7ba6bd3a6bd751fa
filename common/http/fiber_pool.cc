#include "common/http/fiber_pool.h"

#include <algorithm>
#include <utility>

namespace covey {

FiberPool::~FiberPool() {
  closing_ = true;
  for (Hand* hand : resting_) hand->called.Notify();
}

void FiberPool::Start(absl::AnyInvocable<void()> job) {
  if (resting_.empty()) {
    fibers_.Spawn([this, job = std::move(job)]() mutable { Work(std::move(job)); });
    return;
  }
  Hand& hand = *resting_.back();
  resting_.pop_back();
  hand.job = std::move(job);
  hand.called.Notify();
}

void FiberPool::Work(absl::AnyInvocable<void()> job) {
  constexpr Duration kLongestRest = std::chrono::seconds(1);
  Hand hand = {.job = std::move(job)};
  while (hand.job) {
    std::exchange(hand.job, nullptr)();
    if (closing_) return;
    resting_.push_back(&hand);
    hand.called.Wait(Clock::now() + kLongestRest);
  }
  resting_.erase(std::ranges::find(resting_, &hand));
}

}  // namespace covey
