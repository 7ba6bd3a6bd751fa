#include "common/rpc/queue.h"

namespace covey {
namespace {

void Complete(void* tag, bool ok) {
  Completion& completion = *static_cast<Completion*>(tag);
  completion.done = true;
  completion.ok = ok;
  completion.event.Notify();
}

}  // namespace

Queue::Queue(std::unique_ptr<grpc::ServerCompletionQueue> queue)
    : queue_(std::move(queue)), thread_([this, &loop = Loop::Current()] {
        void* tag = nullptr;
        bool ok = false;
        while (queue_->Next(&tag, &ok)) loop.Post([tag, ok] { Complete(tag, ok); });
      }) {}

Queue::~Queue() {
  queue_->Shutdown();
  thread_.join();
}

bool Queue::Await(absl::FunctionRef<void(void*)> start) {
  // A write usually completes within the call that starts it. Taking its event here saves waking
  // the queue's thread, and then this one again. The event may be another operation's.
  Completion completion;
  void* tag = nullptr;
  bool ok = false;
  if (queue_->DoThenAsyncNext([&] { start(&completion); }, &tag, &ok,
                              gpr_inf_past(GPR_CLOCK_MONOTONIC)) ==
      grpc::CompletionQueue::GOT_EVENT) {
    Complete(tag, ok);
  }
  completion.event.Wait();
  return completion.ok;
}

}  // namespace covey
