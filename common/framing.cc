#include "common/framing.h"

#include <endian.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "common/check.h"
#include "common/protocol.h"
#include "common/text.h"

namespace covey {
namespace {

constexpr size_t kLengthBytes = sizeof(uint32_t);
constexpr size_t kReadBytes = 64 << 10;

// A buffer that one large message has made larger than this is not kept.
constexpr size_t kLargestIdleBuffer = 1 << 20;

// The arguments of sendmsg or recvmsg, with room for one descriptor.
struct Envelope {
  Envelope(char* bytes, size_t size) : data{bytes, size} {}
  Envelope(const Envelope&) = delete;

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header = {.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

bool AppendFrame(const google::protobuf::MessageLite& message, size_t limit, std::string& bytes) {
  const size_t size = message.ByteSizeLong();
  if (size > limit) return false;
  const size_t start = bytes.size();
  bytes.resize(start + kLengthBytes + size);
  const uint32_t length = htole32(size);
  std::memcpy(bytes.data() + start, &length, kLengthBytes);
  message.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(bytes.data() + start + kLengthBytes));
  return true;
}

absl::Span<char> FrameBuffer::Room(size_t size) {
  if (capacity_ - end_ < size) {
    const size_t held = end_ - begin_;
    if (capacity_ - held < size) {
      capacity_ = std::max(held + size, 2 * capacity_);
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      std::copy_n(bytes_.get() + begin_, held, larger.get());
      bytes_ = std::move(larger);
    } else {
      std::memmove(bytes_.get(), bytes_.get() + begin_, held);
    }
    begin_ = 0;
    end_ = held;
  }
  return {bytes_.get() + end_, capacity_ - end_};
}

absl::StatusOr<bool> FrameBuffer::Take(google::protobuf::MessageLite& message) {
  if (end_ - begin_ < kLengthBytes) return false;
  uint32_t length = 0;
  std::memcpy(&length, bytes_.get() + begin_, kLengthBytes);
  length = le32toh(length);
  if (length > kLargestFrame) {
    return absl::DataLossError("a message is over the limit of " + FormatBytes(kLargestFrame));
  }
  if (end_ - begin_ - kLengthBytes < length) return false;
  if (!message.ParseFromArray(bytes_.get() + begin_ + kLengthBytes, length)) {
    return absl::DataLossError("a message is damaged");
  }
  begin_ += kLengthBytes + length;
  if (begin_ == end_) {
    begin_ = end_ = 0;
    if (capacity_ > kLargestIdleBuffer) *this = {};
  }
  return true;
}

void FramedSocket::Send(const google::protobuf::MessageLite& message, int descriptor) {
  // Small messages that have to wait go out together.
  const bool idle = unsent_.empty();
  if (idle || descriptor >= 0 || unsent_.back().bytes.size() >= kReadBytes) {
    unsent_.push_back({.descriptor = descriptor});
  }
  std::string& bytes = unsent_.back().bytes;
  const size_t before = bytes.size();
  COVEY_CHECK(AppendFrame(message, kLargestFrame, bytes));
  unsent_bytes_ += bytes.size() - before;
  if (idle) Flush();
}

void FramedSocket::Flush() {
  while (!unsent_.empty()) {
    Frame& frame = unsent_.front();
    Envelope envelope(frame.bytes.data() + frame.sent, frame.bytes.size() - frame.sent);
    if (frame.descriptor >= 0 && frame.sent == 0) {
      cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
      rights->cmsg_len = CMSG_LEN(sizeof(int));
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &frame.descriptor, sizeof(int));
    } else {
      envelope.header.msg_controllen = 0;
    }
    const ssize_t count = sendmsg(fd(), &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return;
    if (count < 0) {
      shutdown(fd(), SHUT_RDWR);
      unsent_.clear();
      unsent_bytes_ = 0;
      return;
    }
    frame.sent += count;
    unsent_bytes_ -= count;
    if (frame.sent == frame.bytes.size()) unsent_.pop_front();
  }
}

absl::StatusOr<bool> FramedSocket::Receive(google::protobuf::MessageLite& message) {
  while (true) {
    COVEY_ASSIGN_OR_RETURN(const bool taken, Take(message));
    if (taken) return true;
    COVEY_ASSIGN_OR_RETURN(const size_t count, ReadInto(received_.Room(kReadBytes)));
    if (count == 0) return false;
  }
}

absl::StatusOr<bool> FramedSocket::Read() {
  const absl::Span<char> room = received_.Room(kReadBytes);
  COVEY_ASSIGN_OR_RETURN(const size_t count, ReadInto(room));
  return count == room.size();
}

Fd FramedSocket::TakeDescriptor() {
  if (descriptors_.empty()) return {};
  Fd descriptor = std::move(descriptors_.front());
  descriptors_.pop_front();
  return descriptor;
}

// The kernel ends a read at a write that carried a descriptor, so each read brings at most one.
absl::StatusOr<size_t> FramedSocket::ReadInto(absl::Span<char> room) {
  Envelope envelope(room.data(), room.size());
  const ssize_t count = recvmsg(fd(), &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0 && errno == EAGAIN) return 0;
  if (count <= 0) return absl::UnavailableError("the connection has ended");

  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(int));
    descriptors_.emplace_back(descriptor);
  } else if (envelope.header.msg_flags & MSG_CTRUNC) {
    descriptors_.emplace_back();
  }
  received_.Added(count);
  return count;
}

}  // namespace covey
