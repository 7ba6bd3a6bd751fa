#include "head/rpc/searches.h"

#include <mutex>
#include <thread>

#include "common/loop.h"

namespace covey::head {

struct Searches::Shared {
  OnDone on_done;

  // Null once nobody waits for results. Only the loop's thread sets it, and others need the mutex.
  Loop* loop = &Loop::Current();
  std::mutex mutex;
};

Searches::Searches(OnDone on_done) : shared_(std::make_shared<Shared>(std::move(on_done))) {}

Searches::~Searches() {
  const std::lock_guard lock(shared_->mutex);
  shared_->loop = nullptr;
}

void Searches::Start(SearchJob job) {
  std::thread([shared = shared_, job = std::move(job)]() mutable {
    Suggestion suggestion = job.run();
    const std::lock_guard lock(shared->mutex);
    if (!shared->loop) return;
    shared->loop->Post(
        [shared, job = std::move(job), suggestion = std::move(suggestion)]() mutable {
          if (shared->loop) shared->on_done(std::move(job), std::move(suggestion));
        });
  }).detach();
}

}  // namespace covey::head
