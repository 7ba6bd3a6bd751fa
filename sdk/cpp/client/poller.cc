#include "sdk/cpp/client/poller.h"

#include <sys/eventfd.h>

#include "sdk/cpp/client/inbox.h"

namespace covey::client {

absl::StatusOr<std::unique_ptr<Poller>> Poller::Open(Connection& connection, Inbox& inbox,
                                                     int descriptor,
                                                     std::function<void(Incoming&)> start) {
  std::unique_ptr<Poller> self(new Poller(connection, inbox, std::move(start)));
  self->bell_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  COVEY_ASSIGN_OR_RETURN(self->set_, connection.MakeLoopSet(self->bell_, descriptor));
  inbox.SetListener([poller = self.get()] { poller->Ring(); });
  return self;
}

bool Poller::Wait(Instant deadline) {
  if (state_.exchange(State::kPolling) == State::kRung) deadline = Instant();
  const bool readable = connection_.PollForLoop(set_, deadline, [this] { state_ = State::kAwake; });
  // The caller looks at everything next, so the rings up to here have done their job.
  state_.exchange(State::kAwake);
  return readable;
}

void Poller::Ring() {
  if (state_.exchange(State::kRung) == State::kPolling) eventfd_write(bell_.get(), 1);
}

size_t Poller::waiting_calls() const { return inbox_.waiting(); }

std::optional<Incoming> Poller::Take() {
  if (!connection_.status().ok()) return std::nullopt;
  std::optional<Incoming> next = inbox_.Take();
  if (next) start_(*next);
  return next;
}

bool Poller::is_stopped() const { return inbox_.is_stopped(); }

}  // namespace covey::client
