#include "common/http/client_socket.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace covey {
namespace {

bool HasEventsOrError(int fd, int16_t events) {
  pollfd question = {.fd = fd, .events = events};
  return poll(&question, 1, 0) > 0;
}

}  // namespace

void ClientSocket::OnEvents(uint32_t events) {
  readable_ |= (events & ~EPOLLOUT) != 0;
  finished_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
  broken_ |= (events & (EPOLLHUP | EPOLLERR)) != 0;
  changed_.Notify();
}

bool ClientSocket::IsBrokenNow() const { return HasEventsOrError(fd(), 0); }

bool ClientSocket::IsReadableNow() const { return HasEventsOrError(fd(), POLLIN); }

ClientSocket::Outcome ClientSocket::Read(std::string& input, Instant deadline) {
  while (true) {
    if (readable_) Pace();
    if (aborted_) return Outcome::kGone;
    if (readable_) {
      const ssize_t count = recv(fd(), scratch_.data(), scratch_.size(), 0);
      if (count == 0 || (count < 0 && errno != EAGAIN)) return Outcome::kGone;
      // A short read has taken every byte. It leaves their end, of which epoll will not tell again.
      readable_ = count == static_cast<ssize_t>(scratch_.size()) || (count > 0 && finished_);
      if (count > 0) {
        input.append(scratch_.data(), count);
        return Outcome::kDone;
      }
    }
    if (!changed_.Wait(deadline)) return Outcome::kLate;
  }
}

ClientSocket::Outcome ClientSocket::Write(absl::string_view bytes, Duration patience) {
  Instant deadline = kNever;
  while (!bytes.empty()) {
    Pace();
    if (aborted_) return Outcome::kGone;
    const ssize_t count = send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
      continue;
    }
    if (errno != EAGAIN) return Outcome::kGone;
    const Instant now = Clock::now();
    if (now >= deadline) return Outcome::kLate;
    deadline = std::min(deadline, now + patience);
    changed_.Wait(deadline);
  }
  return Outcome::kDone;
}

void ClientSocket::Linger(Duration longest) {
  constexpr Duration kLongestSilence = std::chrono::seconds(2);
  shutdown(fd(), SHUT_WR);
  const Instant end = Clock::now() + longest;
  std::string dropped;
  for (Instant now = Clock::now(); now < end; now = Clock::now()) {
    if (Read(dropped, std::min(end, now + kLongestSilence)) != Outcome::kDone) return;
    std::string().swap(dropped);
  }
}

void ClientSocket::ResetOnClose() {
  const linger none = {.l_onoff = 1, .l_linger = 0};
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &none, sizeof(none));
}

void ClientSocket::Abort() {
  aborted_ = true;
  OnEvents(EPOLLERR);
}

void ClientSocket::Pace() {
  constexpr int kMostCallsInTurn = 4;
  if (++calls_in_turn_ <= kMostCallsInTurn) return;
  Yield();
  calls_in_turn_ = 1;
}

}  // namespace covey
