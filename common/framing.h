#pragma once

#include <deque>
#include <string>

#include <google/protobuf/message_lite.h>

#include "common/file.h"
#include "common/status.h"

namespace covey {

// Protobuf messages over a Unix stream socket, each after its length as four bytes, least
// significant first. Nothing here waits, so two peers that both have much to say cannot deadlock:
// call Flush when the socket is writable, and Receive when it is readable.
class FramedSocket {
 public:
  static constexpr size_t kLargestMessage = size_t{64} << 20;

  explicit FramedSocket(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // Sends what the socket takes now, and keeps the rest for Flush. The peer also gets a copy of
  // `descriptor`, if there is one, which must stay open until it has been sent.
  void Send(const google::protobuf::MessageLite& message, int descriptor = -1);

  // A failure to send ends the connection, which Receive then reports.
  void Flush();
  bool has_unsent() const { return !unsent_.empty(); }

  // False if no whole message has arrived. UNAVAILABLE once the connection has ended and every
  // message is taken; DATA_LOSS if the peer sent something else.
  absl::StatusOr<bool> Receive(google::protobuf::MessageLite& message);

  // The oldest descriptor not yet taken. It arrives no later than its message, and is invalid if
  // this process had no room for it.
  Fd TakeDescriptor();

 private:
  struct Frame {
    std::string bytes;
    int descriptor = -1;
    size_t sent = 0;
  };

  // False if there was nothing to read.
  absl::StatusOr<bool> ReadMore();

  Fd socket_;
  std::deque<Frame> unsent_;
  std::string received_;
  size_t taken_ = 0;
  std::deque<Fd> descriptors_;
};

}  // namespace covey
