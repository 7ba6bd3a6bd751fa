// How shells wait: fibers on one thread, over epoll. A fiber runs until it waits, so code on one
// loop needs no locks, and reads top to bottom.
//
// Every thread that uses anything here gets a loop, and its own stack is the first fiber. Only
// Loop::Post may be called from another thread. Never block a loop: see common/thread_pool.h.

#pragma once

#include <absl/functional/any_invocable.h>
#include <boost/fiber/condition_variable.hpp>

#include "common/clock.h"

namespace covey {

class Loop {
 public:
  // The calling thread's loop. It lasts as long as the thread.
  static Loop& Current();

  // Has the loop's thread call `work`, which must not wait. Any thread may call this.
  virtual void Post(absl::AnyInvocable<void()> work) = 0;

 protected:
  ~Loop() = default;
};

// Wakes every fiber that is waiting at that moment. Wait in a loop that tests a condition.
class Condition {
 public:
  void NotifyAll() { waiters_.notify_all(); }
  void Wait(Instant deadline = kNever);

 private:
  boost::fibers::condition_variable_any waiters_;
};

// A flag that one fiber waits for. A Notify that comes before the Wait is not lost.
class Event {
 public:
  void Notify();

  // Clears the flag. False if the deadline came first.
  bool Wait(Instant deadline = kNever);

 private:
  bool set_ = false;
  Condition changed_;
};

// While it exists, notifies `event` each time that `fd` becomes readable or writable, or is closed
// at its other end. It tells of changes only: wait once a read or write has given EAGAIN.
// Destroy it before closing `fd`.
class FdWatch {
 public:
  FdWatch(int fd, Event& event);
  FdWatch(const FdWatch&) = delete;
  FdWatch& operator=(const FdWatch&) = delete;
  ~FdWatch();

 private:
  int fd_;
};

// Fibers that end before the group does.
class FiberGroup {
 public:
  FiberGroup() = default;
  FiberGroup(const FiberGroup&) = delete;
  FiberGroup& operator=(const FiberGroup&) = delete;
  ~FiberGroup() { Join(); }

  // `body` starts once the caller waits. It has 256 KiB of stack.
  void Spawn(absl::AnyInvocable<void()> body);

  // Waits until every fiber has returned.
  void Join();

 private:
  size_t running_ = 0;
  Condition ended_;
};

// Lets the loop poll, and every other fiber that is ready run. For a fiber whose input never runs
// dry.
void Yield();

}  // namespace covey
