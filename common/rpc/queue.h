// gRPC's asynchronous operations as calls on which a fiber waits.

#pragma once

#include <memory>
#include <thread>

#include <absl/functional/function_ref.h>
#include <grpcpp/completion_queue.h>

#include "common/loop.h"

namespace covey {

// The tag of one asynchronous operation. It must stay where it is until the operation completes.
struct Completion {
  Event event;
  bool done = false;
  bool ok = false;
};

// A completion queue, with a thread that hands its events to the loop on which this was created.
class Queue {
 public:
  explicit Queue(std::unique_ptr<grpc::ServerCompletionQueue> queue);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  // Every operation must have completed.
  ~Queue();

  grpc::ServerCompletionQueue* get() { return queue_.get(); }

  // Calls `start(tag)`, which starts an operation on this queue, and waits for it if it does not
  // complete at once. Returns gRPC's "ok".
  bool Await(absl::FunctionRef<void(void*)> start);

 private:
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::thread thread_;
};

}  // namespace covey
