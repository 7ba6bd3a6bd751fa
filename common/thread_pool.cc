#include "common/thread_pool.h"

#include "common/loop.h"

namespace covey {

// Lives on the stack of the fiber that waits for it.
struct ThreadPool::Job {
  absl::FunctionRef<void()> work;
  Loop* loop;
  Event done;
};

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::RunAndWait(absl::FunctionRef<void()> work) {
  Job job{work, &Loop::Current()};
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(&job);
    if (jobs_.size() > idle_ && threads_.size() < most_threads_) {
      threads_.emplace_back([this] { Serve(); });
    }
  }
  changed_.notify_one();
  job.done.Wait();
}

void ThreadPool::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    changed_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
    --idle_;
    if (jobs_.empty()) return;
    Job* job = jobs_.front();
    jobs_.pop_front();
    lock.unlock();
    job->work();
    job->loop->Post([job] { job->done.Notify(); });
    lock.lock();
  }
}

}  // namespace covey
