#include "worker/runtime/request_queue.h"

#include <algorithm>

namespace covey::worker {
namespace {

// The order turns after four such in a row, or whenever more than one in nine is wasted.
constexpr int kCostOfWaste = 8;
constexpr int kMostWaste = 32;

// So that patient callers are served too, and show when the rest have become so.
constexpr uint64_t kTurnsForTheOldest = 32;

}  // namespace

void RequestQueue::Add(PendingCall& request) {
  if (requests_.empty()) {
    waste_ = 0;
    newest_first_ = false;
  }
  requests_.PushBack(request);
}

void RequestQueue::PutBack(PendingCall& request) {
  const bool was_newest = newest_first_ && request.progress->waited_in_turn == Duration();
  was_newest ? requests_.PushBack(request) : requests_.PushFront(request);
}

PendingCall& RequestQueue::Next(Instant now) {
  const bool takes_oldest = !newest_first_ || ++turns_ % kTurnsForTheOldest == 0;
  PendingCall& request = takes_oldest ? requests_.front() : requests_.back();
  request.progress->waited_in_turn = takes_oldest ? now - request.progress->arrived : Duration();
  return request;
}

void RequestQueue::OnOutcome(const PendingCall& request, bool was_given_up, Instant now) {
  if (request.progress->waited_in_turn == Duration()) return;
  const bool is_wasted =
      was_given_up && 2 * request.progress->waited_in_turn > now - request.progress->arrived;
  waste_ = std::clamp(waste_ + (is_wasted ? kCostOfWaste : -1), 0, kMostWaste);
  newest_first_ = newest_first_ ? waste_ > 0 : waste_ == kMostWaste;
}

}  // namespace covey::worker
