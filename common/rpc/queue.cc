#include "common/rpc/queue.h"

#include <absl/base/dynamic_annotations.h>
#include <grpc/grpc.h>

namespace covey {
namespace {

void Complete(void* tag, bool ok) {
  Completion& completion = *static_cast<Completion*>(tag);
  completion.done = true;
  completion.ok = ok;
  completion.event.Notify();
}

// gRPC parses a call's message here. ThreadSanitizer cannot see the locks that order that after the
// call's start, and would take minutes to pass over each word of a large one.
bool TakeNext(grpc::CompletionQueue& queue, void*& tag, bool& ok) {
  ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_BEGIN();
  const bool is_open = queue.Next(&tag, &ok);
  ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_END();
  return is_open;
}

}  // namespace

Queue::Queue(std::unique_ptr<grpc::ServerCompletionQueue> queue)
    : queue_(std::move(queue)), thread_([this, &loop = Loop::Current()] {
        void* tag = nullptr;
        bool ok = false;
        while (TakeNext(*queue_, tag, ok)) loop.Post([tag, ok] { Complete(tag, ok); });
      }) {}

Queue::~Queue() {
  queue_->Shutdown();
  thread_.join();
}

bool Queue::Await(absl::FunctionRef<void(void*)> start) {
  // A write usually completes within the call that starts it. Taking its event here saves waking
  // the queue's thread, and then this one again. The event may be another operation's.
  // DoThenAsyncNext would do the same, but if there is no event it goes on to poll, and so sleeps
  // behind the queue's thread once for every read.
  Completion completion;
  grpc_completion_queue_thread_local_cache_init(queue_->cq());
  start(&completion);
  void* tag = nullptr;
  int succeeded = 0;
  if (grpc_completion_queue_thread_local_cache_flush(queue_->cq(), &tag, &succeeded)) {
    bool ok = succeeded != 0;
    if (static_cast<grpc::internal::CompletionQueueTag*>(tag)->FinalizeResult(&tag, &ok)) {
      Complete(tag, ok);
    }
  }
  completion.event.Wait();
  return completion.ok;
}

}  // namespace covey
