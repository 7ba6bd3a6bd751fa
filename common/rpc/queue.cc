#include "common/rpc/queue.h"

namespace covey {

CompletionPump::CompletionPump(grpc::CompletionQueue& queue)
    : queue_(queue), thread_([&queue, &loop = Loop::Current()] {
        void* tag = nullptr;
        bool ok = false;
        while (queue.Next(&tag, &ok)) {
          loop.Post([completion = static_cast<Completion*>(tag), ok] {
            completion->done = true;
            completion->ok = ok;
            completion->event.Notify();
          });
        }
      }) {}

CompletionPump::~CompletionPump() {
  queue_.Shutdown();
  thread_.join();
}

}  // namespace covey
