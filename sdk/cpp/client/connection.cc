#include "sdk/cpp/client/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "sdk/cpp/client/quiet_thread.h"

namespace covey::client {
namespace {

enum Source : uint32_t { kSocket, kBell, kAlarm, kStop, kLoop };

bool AddTo(const Fd& set, int fd, uint32_t flags, Source source) {
  epoll_event interest = {.events = EPOLLIN | flags, .data = {.u32 = source}};
  return epoll_ctl(set.get(), EPOLL_CTL_ADD, fd, &interest) == 0;
}

int TimeoutMs(Instant until) {
  constexpr Duration kLongest = std::chrono::hours(1);
  if (until == kNever) return -1;
  const Instant now = Clock::now();
  return until <= now ? 0 : ToMillis(std::min(until - now, kLongest));
}

}  // namespace

// Hangs up when it goes, once it has been given the socket. It may outlive the connection.
struct Connection::Tether {
  ~Tether() {
    if (socket.valid() && getpid() == process) shutdown(socket.get(), SHUT_RDWR);
  }

  Fd socket;
  pid_t process = 0;
};

Connection::Connection(Fd socket)
    : tether_(std::make_shared<Tether>()), socket_(std::move(socket)) {}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(Fd socket, const Patience& patience) {
  std::unique_ptr<Connection> self(new Connection(std::move(socket)));
  COVEY_ASSIGN_OR_RETURN(const Fd file, self->ReceiveDescriptor(patience));
  COVEY_ASSIGN_OR_RETURN(self->store_, self->ReceiveDescriptor(patience));
  COVEY_ASSIGN_OR_RETURN(OutboxWriter outbox, OutboxWriter::Map(file));

  Fd alarm(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  COVEY_RETURN_IF_ERROR(self->MakePollSets(alarm));
  self->references_ = std::make_shared<References>(std::move(alarm));
  self->sender_ =
      std::make_unique<Sender>(std::move(outbox), self->socket_.fd(), *self->references_);
  return self;
}

absl::StatusOr<Fd> Connection::ReceiveDescriptor(const Patience& patience) {
  while (true) {
    const absl::StatusOr<bool> received = socket_.Receive(message_);
    if (!received.ok()) {
      return absl::UnavailableError(
          "the worker on this host hung up; it may be stopping, or belong to another user");
    }
    if (*received) break;
    pollfd interest = {.fd = socket_.fd(), .events = POLLIN};
    if (poll(&interest, 1, TimeoutMs(NextCheck(patience))) <= 0) {
      COVEY_RETURN_IF_ERROR(Check(patience));
    }
  }
  if (message_.has_ended()) {
    return absl::UnavailableError("cannot connect to the worker on this host: " +
                                  message_.ended().message());
  }
  Fd descriptor = socket_.TakeDescriptor();
  if (descriptor.valid()) return descriptor;
  return absl::ResourceExhaustedError("this process has too many open files; raise `ulimit -n`");
}

// The kernel offers an exclusive event to the sets in the order in which they were added, and stops
// at the first that has a thread waiting. So the background thread sleeps while there is a leader.
// The bell and the alarm are edge-triggered, and never read.
absl::Status Connection::MakePollSets(const Fd& alarm) {
  leader_set_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  background_set_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  bell_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!alarm.valid() || !leader_set_.valid() || !background_set_.valid() || !bell_.valid() ||
      !AddTo(leader_set_, socket_.fd(), EPOLLEXCLUSIVE, kSocket) ||
      !AddTo(leader_set_, bell_.get(), EPOLLET, kBell) ||
      !AddTo(background_set_, socket_.fd(), EPOLLEXCLUSIVE, kSocket) ||
      !AddTo(background_set_, alarm.get(), EPOLLET, kAlarm)) {
    return ErrnoError("cannot watch the connection to the worker");
  }
  return absl::OkStatus();
}

absl::Status Connection::Start(std::shared_ptr<Handler> handler) {
  handler_ = handler.get();
  COVEY_ASSIGN_OR_RETURN(
      background_, StartQuietThread([this, owner = std::move(handler)] { ReadInBackground(); }));
  return absl::OkStatus();
}

absl::Status Connection::status() const {
  switch (phase_) {
    case Phase::kOpen:
      return absl::OkStatus();
    case Phase::kOver:
      return why_over_;
    default:
      return absl::FailedPreconditionError(
          "this process is a fork of one that was connected to Covey, and cannot use that "
          "connection; do the work in a task, or start the process afresh instead of forking");
  }
}

absl::Status Connection::Await(Waiter& waiter, const Patience& patience) {
  Parker* const parker = CurrentParker();
  Instant until = NextCheck(patience);
  while (!waiter.woken()) {
    sender_->Pause();
    bool signalled = false;
    if (parker) {
      waiter.Park(*parker, until);
    } else {
      signalled =
          has_leader_.exchange(true) ? waiter.Sleep(until) : Lead(waiter, until, patience.may_spin);
    }
    if (!waiter.woken() && (signalled || (until != kNever && Clock::now() >= until))) {
      COVEY_RETURN_IF_ERROR(Check(patience));
      until = NextCheck(patience);
    }
    // A callback, or another fiber, may have forked.
    if (is_abandoned()) return status();
  }
  return absl::OkStatus();
}

bool Connection::Lead(Waiter& waiter, Instant until, bool may_spin) {
  if (!waiter.BeginPolling(bell_.get())) {
    has_leader_ = false;
    return false;
  }
  const Role role = may_spin ? Role::kSpinningLeader : Role::kLeader;
  return Poll(leader_set_, TimeoutMs(until), role, [&] { waiter.EndPolling(); }).signalled;
}

// The background thread's set is put last again.
absl::StatusOr<Fd> Connection::MakeLoopSet(const Fd& bell, int descriptor) {
  Fd set(epoll_create1(EPOLL_CLOEXEC));
  if (!bell.valid() || !set.valid() || !AddTo(set, socket_.fd(), EPOLLEXCLUSIVE, kSocket) ||
      !AddTo(set, bell.get(), EPOLLET, kBell) || !AddTo(set, descriptor, 0, kLoop)) {
    return ErrnoError("cannot watch the connection to the worker");
  }
  epoll_ctl(background_set_.get(), EPOLL_CTL_DEL, socket_.fd(), nullptr);
  AddTo(background_set_, socket_.fd(), EPOLLEXCLUSIVE, kSocket);
  return set;
}

bool Connection::PollForLoop(const Fd& set, Instant until, absl::FunctionRef<void()> awake) {
  const int timeout_ms = TimeoutMs(until);
  if (timeout_ms != 0) sender_->Pause();
  const bool leads = timeout_ms != 0 && !has_leader_.exchange(true);
  return Poll(set, timeout_ms, leads ? Role::kSpinningLeader : Role::kFollower, awake)
      .loop_has_events;
}

void Connection::TellLater(internal::FromProcess message, Errands& errands) {
  errands.Add([this, message = std::move(message)] {
    if (status().ok()) sender_->Tell(message, Sender::Haste::kBatched);
  });
}

Connection::Polled Connection::Poll(const Fd& set, int timeout_ms, Role role,
                                    absl::FunctionRef<void()> awake) {
  // With no thread asleep in the leader's set, the background one would be woken.
  const bool spins = role == Role::kSpinningLeader && timeout_ms != 0 && spin_policy_.ShouldSpin();
  if (spins) epoll_ctl(background_set_.get(), EPOLL_CTL_DEL, socket_.fd(), nullptr);
  std::array<epoll_event, 3> events;
  int count = spins ? Spin(set, absl::MakeSpan(events)) : 0;
  if (count == 0) count = epoll_wait(set.get(), events.data(), events.size(), timeout_ms);
  awake();
  if (role == Role::kFollower && timeout_ms == 0 && count == 0) return {};

  // Whatever woke this thread, the background one was not told of what came meanwhile.
  bool more = false;
  {
    Errands errands;
    more = PumpOnce(errands);
    if (spins) AddTo(background_set_, socket_.fd(), EPOLLEXCLUSIVE, kSocket);
    if (role != Role::kFollower) has_leader_ = false;
  }
  if (more) Pump();
  Polled polled = {.signalled = count < 0};
  for (int i = 0; i < count; ++i) polled.loop_has_events |= events[i].data.u32 == kLoop;
  return polled;
}

int Connection::Spin(const Fd& set, absl::Span<epoll_event> events) {
  const Instant start = Clock::now();
  int count = 0;
  while (count == 0 && Clock::now() - start < SpinPolicy::kLongestSpin) {
    sched_yield();
    count = epoll_wait(set.get(), events.data(), events.size(), 0);
  }
  spin_policy_.Report(Clock::now() - start);
  return count;
}

void Connection::ReadInBackground() {
  while (!done_reading_) {
    std::array<epoll_event, 2> events;
    const int count = epoll_wait(background_set_.get(), events.data(), events.size(), -1);
    // User code has closed descriptors that were not its own.
    if (count < 0 && errno != EINTR) return;
    for (int i = 0; i < count; ++i) {
      if (events[i].data.u32 == kSocket) {
        Pump();
      } else if (events[i].data.u32 == kAlarm) {
        references_->OnAlarm();
        sender_->SendChanges();
      }
      if (is_abandoned()) return;
    }
  }
}

void Connection::Pump() {
  for (bool more = true; more && !is_abandoned();) {
    Errands errands;
    more = PumpOnce(errands);
  }
}

bool Connection::PumpOnce(Errands& errands) {
  if (is_abandoned()) return false;
  const std::lock_guard lock(read_mutex_);
  if (done_reading_) return false;
  const absl::StatusOr<bool> read = ReadOnce(errands);
  if (!read.ok()) {
    done_reading_ = true;
    handler_->OnWorkerGone();
    EndLocked(read.status(), errands);
  }
  return read.value_or(false);
}

absl::StatusOr<bool> Connection::ReadOnce(Errands& errands) {
  const absl::StatusOr<bool> more = socket_.Read();
  if (!more.ok()) {
    return absl::UnavailableError(
        "this process has lost its worker, which was stopped or has died; connect again");
  }
  while (true) {
    COVEY_ASSIGN_OR_RETURN(const bool taken, socket_.Take(message_));
    if (!taken) return *more;
    if (phase_ == Phase::kOpen) handler_->OnMessage(message_, errands);
    if (message_.has_ended()) return absl::UnavailableError(message_.ended().message());
  }
}

void Connection::End(const absl::Status& why) {
  Errands errands;
  const std::lock_guard lock(read_mutex_);
  EndLocked(why, errands);
}

void Connection::EndLocked(const absl::Status& why, Errands& errands) {
  if (phase_ != Phase::kOpen) return;
  why_over_ = why;
  phase_ = Phase::kOver;
  references_->Close(errands);
  handler_->OnEnd(errands);
}

void Connection::HangUp() {
  tether_->socket = Fd(fcntl(socket_.fd(), F_DUPFD_CLOEXEC, 0));
  tether_->process = getpid();
  tether_ = nullptr;

  // An eventfd is always writable.
  done_reading_ = true;
  AddTo(background_set_, bell_.get(), EPOLLOUT, kStop);
  if (!background_.joinable()) return;
  if (background_.get_id() == std::this_thread::get_id()) {
    background_.detach();
  } else {
    background_.join();
  }
}

void Connection::Abandon() {
  if (phase_.exchange(Phase::kAbandoned) == Phase::kAbandoned) return;
  references_->Abandon();
  for (const int fd :
       {socket_.fd(), store_.get(), leader_set_.get(), background_set_.get(), bell_.get()}) {
    close(fd);
  }
}

}  // namespace covey::client
