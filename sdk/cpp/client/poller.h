#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "sdk/cpp/client/client.h"

namespace covey::client {

class Connection;
class Inbox;

// For a thread that runs calls on an event loop. The loop waits here in place of its own poll, and
// so reads the socket itself: no call, and no result that it awaits, passes through another thread.
class Poller {
 public:
  // `start` is told of each call that is taken. See Client::StartPolling.
  static absl::StatusOr<std::unique_ptr<Poller>> Open(Connection& connection, Inbox& inbox,
                                                      int descriptor,
                                                      std::function<void(Incoming&)> start);

  // Returns at `deadline`, at a signal, or once there may be news since it last returned: a call, a
  // Ring or the stop. Says whether the loop's descriptor is readable.
  bool Wait(Instant deadline);

  // Any thread may call it. It never waits.
  void Ring();

  // At least as many as Take would give.
  size_t waiting_calls() const;

  // As Client::NextCall, but it never waits.
  std::optional<Incoming> Take();

  // The process is to exit, and Take gives nothing from now on.
  bool is_stopped() const;

 private:
  enum class State { kAwake, kPolling, kRung };

  Poller(Connection& connection, Inbox& inbox, std::function<void(Incoming&)> start)
      : connection_(connection), inbox_(inbox), start_(std::move(start)) {}

  Connection& connection_;
  Inbox& inbox_;
  const std::function<void(Incoming&)> start_;
  Fd bell_;
  Fd set_;

  // There may have been news before it was made.
  std::atomic<State> state_ = State::kRung;
};

}  // namespace covey::client
