#pragma once

#include <cstdint>
#include <string>

#include <absl/strings/string_view.h>
#include <absl/types/span.h>

#include "common/file.h"
#include "common/loop.h"

namespace covey {

// A client's TCP connection, for one fiber at a time. It keeps what epoll last said, and so makes
// no read that would find nothing. However fast the client is, the loop's other fibers get their
// turn.
class ClientSocket {
 public:
  enum class Outcome { kDone, kLate, kGone };

  // Reads pass through `scratch`, which the sockets of a loop may share.
  ClientSocket(Fd fd, absl::Span<char> scratch) : fd_(std::move(fd)), scratch_(scratch) {}

  int fd() const { return fd_.get(); }

  // From an edge-triggered epoll, which must ask for EPOLLIN, EPOLLOUT and EPOLLRDHUP.
  void OnEvents(uint32_t events);

  // Whether a Read may find bytes, or their end, without waiting.
  bool readable() const { return readable_; }

  // Whether the client has sent all that it will, though some may be unread. It may have left, or
  // only shut its own side. Bytes written to one that has left break the connection.
  bool finished() const { return finished_; }
  bool broken() const { return broken_; }

  // These two ask the kernel, ahead of epoll.
  bool IsBrokenNow() const;
  bool IsReadableNow() const;

  // Adds at least one byte to `input`.
  Outcome Read(std::string& input, Instant deadline);

  // All of `bytes`, unless the client holds them up for longer than `patience`.
  Outcome Write(absl::string_view bytes, Duration patience);

  // Until any of the above may have changed, or Wake is called.
  void Wait() { changed_.Wait(); }
  void Wake() { changed_.Notify(); }

  // Call when the fiber has just been through the loop's poll.
  void BeginTurn() { calls_in_turn_ = 0; }

  // Ends the output, and drops the input until it ends too, for `longest` at most. Closing with
  // bytes unread would reset the connection, and the client might never see its answer.
  void Linger(Duration longest);

  // Makes closing drop what is unsent, and look like a failure to the client.
  void ResetOnClose();

  // Every Read and Write from now on is kGone, and so is one that waits.
  void Abort();

 private:
  void Pace();

  Fd fd_;
  absl::Span<char> scratch_;
  Event changed_;
  int calls_in_turn_ = 0;
  bool readable_ = false;
  bool finished_ = false;
  bool broken_ = false;
  bool aborted_ = false;
};

}  // namespace covey
