#pragma once

#include "worker/runtime/call_table.h"

namespace covey::worker {

// One deployment's requests that wait for a slot. The oldest goes first, unless the queue has grown
// longer than callers wait. Each would then reach a replica just as its caller gave up, and nothing
// useful would be done, so the newest goes first until the oldest are worth serving again.
class RequestQueue {
 public:
  bool empty() const { return requests_.empty(); }
  size_t size() const { return requests_.size(); }
  PendingCall& oldest() { return requests_.front(); }

  void Add(PendingCall& request);

  // At the end from which it was taken.
  void PutBack(PendingCall& request);

  // The one to send now, which leaves the queue when it joins another list.
  PendingCall& Next(Instant now);

  // How a request that was sent has ended.
  void OnOutcome(const PendingCall& request, bool was_given_up, Instant now);

 private:
  CallList requests_;

  // Rises with each of the oldest whose wait made its caller give up, and falls with the others.
  int waste_ = 0;
  bool newest_first_ = false;
  uint64_t turns_ = 0;
};

}  // namespace covey::worker
