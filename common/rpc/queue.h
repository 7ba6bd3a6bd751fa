// gRPC's asynchronous operations as calls on which a fiber waits.

#pragma once

#include <memory>
#include <thread>

#include <grpcpp/completion_queue.h>

#include "common/loop.h"

namespace covey {

// The tag of one asynchronous operation. It must stay where it is until the operation completes.
struct Completion {
  Event event;
  bool done = false;
  bool ok = false;
};

// Calls `start(tag)`, which starts an operation on a CompletionPump's queue, and waits for it.
// Returns gRPC's "ok".
template <typename Start>
bool Await(Start start) {
  Completion completion;
  start(static_cast<void*>(&completion));
  completion.event.Wait();
  return completion.ok;
}

// A thread that hands a queue's completions to the loop on which this was created.
class CompletionPump {
 public:
  explicit CompletionPump(grpc::CompletionQueue& queue);
  CompletionPump(const CompletionPump&) = delete;
  CompletionPump& operator=(const CompletionPump&) = delete;

  // Shuts the queue down. Every operation must have completed.
  ~CompletionPump();

 private:
  grpc::CompletionQueue& queue_;
  std::thread thread_;
};

}  // namespace covey
