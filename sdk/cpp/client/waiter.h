// How one thread, or one fiber, waits for something that another may bring about.

#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "sdk/cpp/client/client.h"

namespace covey::client {

// Work that is found under a lock and must be done outside it, such as calling the user back.
// Declare it before taking the lock: its destructor does the work.
class Errands {
 public:
  Errands() = default;
  Errands(const Errands&) = delete;
  Errands& operator=(const Errands&) = delete;
  ~Errands() {
    for (absl::AnyInvocable<void()>& errand : errands_) errand();
  }

  void Add(absl::AnyInvocable<void()> errand) { errands_.push_back(std::move(errand)); }

 private:
  std::vector<absl::AnyInvocable<void()>> errands_;
};

// The call that the calling thread, or its present fiber, works for.
struct CurrentCall {
  ObjectId id;
  uint32_t slots = 0;

  static CurrentCall& Get();
};

// The calling thread's, or null.
Parker* CurrentParker();

// A flag that is set once, and that one caller waits for: see Connection::Await. Its owner must not
// destroy it during a Wake, so either they share it, or the owner takes the waker's lock first.
class Waiter {
 public:
  void Wake(Errands& errands);
  bool woken() const { return state_ == kWoken; }

  // These return once it is woken, or at `until`, or earlier. The first says if a signal came.
  bool Sleep(Instant until);
  void Park(Parker& parker, Instant until);

  // Between these two, Wake writes to the eventfd `bell`. False if it is woken already.
  bool BeginPolling(int bell);
  void EndPolling() { Move(kPolling, kAwake); }

 private:
  enum State : uint32_t { kAwake, kSleeping, kParked, kPolling, kWoken };

  bool Move(uint32_t from, uint32_t to) { return state_.compare_exchange_strong(from, to); }

  std::atomic<uint32_t> state_ = kAwake;
  int bell_ = -1;
  std::function<void()> unpark_;
};

// When a wait must next stop to ask whether it should go on, and the answer.
Instant NextCheck(const Patience& patience);
absl::Status Check(const Patience& patience);

}  // namespace covey::client
