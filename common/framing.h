#pragma once

#include <deque>
#include <memory>
#include <string>

#include <absl/types/span.h>
#include <google/protobuf/message_lite.h>

#include "common/file.h"
#include "common/status.h"

namespace covey {

// A frame is a Protobuf message after its length as four bytes, least significant first. False,
// with nothing added, if the message has more than `limit` bytes.
bool AppendFrame(const google::protobuf::MessageLite& message, size_t limit, std::string& bytes);

// Turns a stream of bytes back into messages.
class FrameBuffer {
 public:
  // Where the next bytes go: `size` of them, or more. Then say how many came.
  absl::Span<char> Room(size_t size);
  void Added(size_t count) { end_ += count; }

  // False if there is no whole frame. DATA_LOSS if there is something else.
  absl::StatusOr<bool> Take(google::protobuf::MessageLite& message);

 private:
  std::unique_ptr<char[]> bytes_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

// Frames of up to kLargestFrame over a Unix stream socket. Nothing here waits, so two peers that
// both have much to say cannot deadlock: call Flush when the socket is writable, and Receive when
// it is readable.
class FramedSocket {
 public:
  explicit FramedSocket(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // Sends what the socket takes now, and keeps the rest for Flush. The peer also gets a copy of
  // `descriptor`, if there is one, which must stay open until it has been sent.
  void Send(const google::protobuf::MessageLite& message, int descriptor = -1);

  // A failure to send ends the connection, which Receive then reports.
  void Flush();
  bool has_unsent() const { return !unsent_.empty(); }
  size_t unsent_bytes() const { return unsent_bytes_; }

  // False if no whole message has arrived. UNAVAILABLE once the connection has ended and every
  // message is taken; DATA_LOSS if the peer sent something else.
  absl::StatusOr<bool> Receive(google::protobuf::MessageLite& message);

  // The two halves of Receive, for a caller that would save the read that finds nothing. Read says
  // whether it may have left something behind, as long as no descriptors are sent.
  absl::StatusOr<bool> Read();
  absl::StatusOr<bool> Take(google::protobuf::MessageLite& message) {
    return received_.Take(message);
  }

  // The oldest descriptor not yet taken. It arrives no later than its message, and is invalid if
  // this process had no room for it.
  Fd TakeDescriptor();

 private:
  struct Frame {
    std::string bytes;
    int descriptor = -1;
    size_t sent = 0;
  };

  // How many bytes there were.
  absl::StatusOr<size_t> ReadInto(absl::Span<char> room);

  Fd socket_;
  std::deque<Frame> unsent_;
  size_t unsent_bytes_ = 0;
  FrameBuffer received_;
  std::deque<Fd> descriptors_;
};

}  // namespace covey
