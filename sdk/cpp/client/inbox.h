#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "common/id_tables.h"
#include "sdk/cpp/client/connection.h"

namespace covey::client {

// The calls that a process has been given and has not finished. Any thread may use it.
class Inbox {
 public:
  explicit Inbox(Connection& connection) : connection_(connection) {}

  // See Client::NextCall.
  std::optional<Incoming> Next(Patience patience);

  // See Poller. The listener is called, under the lock, when calls have come and at the stop.
  std::optional<Incoming> Take();
  size_t waiting();
  bool is_stopped() const { return stopped_; }
  void SetListener(std::function<void()> listener);

  // Forgets a call that has started. Call it before the worker is told, which may send it again.
  struct Run {
    Duration duration{};
    bool was_last = false;
  };
  Run Finish(ObjectId call);

  // Of a call that has started.
  enum class State { kRunning, kCancelled, kFinished };
  State StateOf(ObjectId call);

  // Returns the tasks that have not started to the worker. A recall takes requests too.
  enum class Occasion { kBlock, kRecall };
  void GiveBack(Occasion occasion, Errands& errands);

  void SetInterrupt(std::function<void(ObjectId)> interrupt);

  // Takes the assignment and the calls.
  void OnCalls(internal::ToProcess& message, Errands& errands);
  void OnCancel(const internal::Cancel& cancel, Errands& errands);

  // Next gives nothing from now on.
  void Stop(Errands& errands);

 private:
  struct Record {
    // How many calls had come before it.
    uint64_t position = 0;
    std::optional<Instant> started;
    bool cancelled = false;
  };

  // These need the lock. The first is null if no call waits, and the last needs one.
  Incoming* Front();
  void PopFront();
  std::optional<Incoming> StartFront();

  Connection& connection_;

  std::mutex mutex_;
  std::shared_ptr<const internal::ToProcess::Assignment> assignment_ =
      std::make_shared<internal::ToProcess::Assignment>();
  IdMap<Record> records_;

  // A call that is cancelled keeps its place, empty.
  std::deque<std::optional<Incoming>> waiting_;
  uint64_t front_position_ = 0;

  std::deque<Waiter*> idle_;
  std::shared_ptr<const std::function<void(ObjectId)>> interrupt_;
  std::function<void()> listener_;
  std::atomic<bool> stopped_ = false;
};

}  // namespace covey::client
