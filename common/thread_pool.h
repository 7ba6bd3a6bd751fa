#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <type_traits>
#include <vector>

#include <absl/functional/function_ref.h>

namespace covey {

// Threads on which fibers do what would block their loop. They start as they are needed. With one
// thread, work runs in the order that it was given.
class ThreadPool {
 public:
  explicit ThreadPool(size_t most_threads) : most_threads_(most_threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // No fiber may be inside Run.
  ~ThreadPool();

  // Calls `work` on one of the threads and returns its result. Only the calling fiber waits.
  template <typename Work>
  auto Run(Work work) {
    if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
      RunAndWait([&] { work(); });
    } else {
      std::optional<std::invoke_result_t<Work>> result;
      RunAndWait([&] { result.emplace(work()); });
      return *std::move(result);
    }
  }

 private:
  struct Job;

  void RunAndWait(absl::FunctionRef<void()> work);
  void Serve();

  const size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job*> jobs_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool closing_ = false;
};

}  // namespace covey
