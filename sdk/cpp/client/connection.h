#pragma once

#include <sys/epoll.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "common/framing.h"
#include "sdk/cpp/client/references.h"
#include "sdk/cpp/client/sender.h"
#include "sdk/cpp/client/spin_policy.h"
#include "sdk/cpp/client/waiter.h"

namespace covey::client {

// The socket to the worker, and who reads it. A thread that waits reads it itself, so that an
// answer passes through no other thread. One does so at a time, the leader; when there is none, a
// background thread does. Any thread may use this.
class Connection {
 public:
  // Called by whichever thread reads, one at a time.
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void OnMessage(internal::ToProcess& message, Errands& errands) = 0;

    // Once, and last. It must wake every waiter.
    virtual void OnEnd(Errands& errands) = 0;

    // The worker has ended the session, or has gone. This may come after OnEnd.
    virtual void OnWorkerGone() = 0;
  };

  // Waits for the worker's first messages.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(Fd socket, const Patience& patience);

  // Call once, before any wait. `handler` must own this, and is kept until the worker has gone or
  // HangUp is called.
  absl::Status Start(std::shared_ptr<Handler> handler);

  const std::shared_ptr<References>& references() const { return references_; }
  Sender& sender() { return *sender_; }
  int store() const { return store_.get(); }

  // For a pin that the message being handled has given to the process.
  Pin AcceptPin(BlobId blob) const { return {references_, blob, tether_}; }

  // OK until the session is over, and in this process.
  absl::Status status() const;
  bool is_abandoned() const { return phase_ == Phase::kAbandoned; }

  // OK once `waiter` is woken, for whatever reason.
  absl::Status Await(Waiter& waiter, const Patience& patience);
  bool has_leader() const { return has_leader_; }

  // For a Poller: a set with the socket, an eventfd and the loop's descriptor, and one wait in it,
  // which says whether the last is readable. `awake` is called before any message is handled.
  absl::StatusOr<Fd> MakeLoopSet(const Fd& bell, int descriptor);
  bool PollForLoop(const Fd& set, Instant until, absl::FunctionRef<void()> awake);

  // Sending may have to wait for room, which the thread that reads the socket must not.
  void TellLater(internal::FromProcess message, Errands& errands);

  // Ends the session for this process, without telling the worker. Safe to repeat.
  void End(const absl::Status& why);

  // Call once, after End. No callback runs on the background thread after this, unless it is the
  // caller. A process's pins end when it hangs up, so that waits for the last Pin to go.
  void HangUp();

  // For the child of a fork, in which this must never be destroyed. Async-signal-safe.
  void Abandon();

 private:
  enum class Phase { kOpen, kOver, kAbandoned };
  struct Tether;

  explicit Connection(Fd socket);

  absl::StatusOr<Fd> ReceiveDescriptor(const Patience& patience);
  absl::Status MakePollSets(const Fd& alarm);

  // Whether a signal came.
  bool Lead(Waiter& waiter, Instant until, bool may_spin);
  void ReadInBackground();

  // Waits in `set`, handles all that has arrived, and gives up the lead if the caller has it.
  enum class Role { kFollower, kLeader, kSpinningLeader };
  struct Polled {
    bool signalled = false;
    bool loop_has_events = false;
  };
  Polled Poll(const Fd& set, int timeout_ms, Role role, absl::FunctionRef<void()> awake);
  int Spin(const Fd& set, absl::Span<epoll_event> events);

  // Handles all that has arrived.
  void Pump();

  // Whether there may be more to read.
  bool PumpOnce(Errands& errands);

  // These need `read_mutex_`. The first says whether more may have arrived.
  absl::StatusOr<bool> ReadOnce(Errands& errands);
  void EndLocked(const absl::Status& why, Errands& errands);

  Fd store_;
  Fd leader_set_;
  Fd background_set_;
  Fd bell_;
  std::shared_ptr<References> references_;
  std::unique_ptr<Sender> sender_;
  std::shared_ptr<Tether> tether_;
  Handler* handler_ = nullptr;
  std::thread background_;

  std::atomic<bool> has_leader_ = false;

  // The leader uses it.
  SpinPolicy spin_policy_;
  std::atomic<bool> done_reading_ = false;

  // `why_over_` is set before the phase changes.
  std::atomic<Phase> phase_ = Phase::kOpen;
  absl::Status why_over_;

  std::mutex read_mutex_;
  FramedSocket socket_;
  internal::ToProcess message_;
};

}  // namespace covey::client
