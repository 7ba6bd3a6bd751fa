#include "common/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include <boost/fiber/algo/round_robin.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/operations.hpp>
#include <boost/fiber/protected_fixedsize_stack.hpp>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "common/check.h"
#include "common/file.h"

namespace covey {
namespace {

constexpr size_t kStackBytes = 256 * 1024;
constexpr size_t kSpareStacks = 32;

class EpollLoop;
thread_local EpollLoop* this_loop = nullptr;

// Boost.Fiber's round-robin scheduler, which sleeps in epoll when no fiber is ready.
class EpollLoop final : public Loop, public boost::fibers::algo::round_robin {
 public:
  EpollLoop() {
    COVEY_CHECK(epoll_.valid() && wake_.valid());
    Control(EPOLL_CTL_ADD, wake_.get(), EPOLLIN, nullptr);
    this_loop = this;
  }

  ~EpollLoop() override {
    // The thread that posted the last piece of work may still be inside Post.
    const std::lock_guard lock(mutex_);
    for (boost::context::stack_context& stack : spare_stacks_) stacks_.deallocate(stack);
    this_loop = nullptr;
  }

  void Post(absl::AnyInvocable<void()> work) override {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(work));
    if (posted_.size() == 1) notify();
  }

  void Control(int operation, int fd, uint32_t events, Event* event) {
    epoll_event interest = {.events = events | EPOLLET, .data = {.ptr = event}};
    COVEY_CHECK(epoll_ctl(epoll_.get(), operation, fd, &interest) == 0);
  }

  void WaitForPoll() {
    poll_wanted_ = true;
    polled_.Wait();
  }

  // A new stack costs three system calls and some page faults, so a few are kept for reuse.
  boost::context::stack_context TakeStack() {
    if (spare_stacks_.empty()) return stacks_.allocate();
    const boost::context::stack_context stack = spare_stacks_.back();
    spare_stacks_.pop_back();
    return stack;
  }

  void ReturnStack(boost::context::stack_context& stack) {
#ifdef __SANITIZE_ADDRESS__
    // A fiber's last frames never return, and their marks would pass to what is mapped here next.
    __asan_unpoison_memory_region(static_cast<char*>(stack.sp) - stack.size, stack.size);
#endif
    if (spare_stacks_.size() < kSpareStacks) {
      spare_stacks_.push_back(stack);
    } else {
      stacks_.deallocate(stack);
    }
  }

  void suspend_until(const Instant& deadline) noexcept override {
    constexpr int64_t kLongestSleepMs = 3'600'000;
    const int64_t timeout_ms =
        std::exchange(poll_wanted_, false)
            ? 0
            : std::clamp<int64_t>(ToMillis(deadline - Clock::now()), 0, kLongestSleepMs);
    std::array<epoll_event, 64> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
    bool woken = false;
    for (int i = 0; i < count; ++i) {
      if (auto* event = static_cast<Event*>(events[i].data.ptr)) {
        event->Notify();
      } else {
        woken = true;
      }
    }
    if (woken) RunPosted();
    polled_.NotifyAll();
  }

  // The eventfd is edge-triggered, so it is never read.
  void notify() noexcept override { eventfd_write(wake_.get(), 1); }

 private:
  void RunPosted() {
    {
      const std::lock_guard lock(mutex_);
      running_.swap(posted_);
    }
    for (absl::AnyInvocable<void()>& work : running_) work();
    running_.clear();
  }

  Fd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  Fd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  bool poll_wanted_ = false;
  Condition polled_;
  boost::fibers::protected_fixedsize_stack stacks_{kStackBytes};
  std::vector<boost::context::stack_context> spare_stacks_;
  std::vector<absl::AnyInvocable<void()>> running_;

  std::mutex mutex_;
  std::vector<absl::AnyInvocable<void()>> posted_;
};

EpollLoop& ThisLoop() {
  if (!this_loop) boost::fibers::use_scheduling_algorithm<EpollLoop>();
  return *this_loop;
}

struct LoopStacks {
  static boost::context::stack_context allocate() { return ThisLoop().TakeStack(); }
  static void deallocate(boost::context::stack_context& stack) { ThisLoop().ReturnStack(stack); }
};

// Fibers of one thread cannot interrupt each other, so waiting needs no lock.
struct NoLock {
  static void lock() {}
  static void unlock() {}
};

}  // namespace

Loop& Loop::Current() { return ThisLoop(); }

void Condition::Wait(Instant deadline) {
  ThisLoop();
  NoLock lock;
  if (deadline == kNever) {
    waiters_.wait(lock);
  } else {
    waiters_.wait_until(lock, deadline);
  }
}

void Event::Notify() {
  set_ = true;
  changed_.NotifyAll();
}

bool Event::Wait(Instant deadline) {
  while (!set_ && (deadline == kNever || Clock::now() < deadline)) changed_.Wait(deadline);
  return std::exchange(set_, false);
}

FdWatch::FdWatch(int fd, Event& event) : fd_(fd) {
  ThisLoop().Control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP, &event);
}

FdWatch::~FdWatch() { ThisLoop().Control(EPOLL_CTL_DEL, fd_, 0, nullptr); }

void FiberGroup::Spawn(absl::AnyInvocable<void()> body) {
  ThisLoop();
  ++running_;
  boost::fibers::fiber(std::allocator_arg, LoopStacks(), [this, body = std::move(body)]() mutable {
    body();
    body = nullptr;  // What it captured goes before Join returns.
    if (--running_ == 0) ended_.NotifyAll();
  }).detach();
}

void FiberGroup::Join() {
  while (running_ > 0) ended_.Wait();
}

void Yield() { ThisLoop().WaitForPoll(); }

}  // namespace covey
