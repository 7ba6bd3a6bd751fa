#include "common/framing.h"

#include <endian.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "common/check.h"

namespace covey {
namespace {

constexpr size_t kLengthBytes = sizeof(uint32_t);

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

void FramedSocket::Send(const google::protobuf::MessageLite& message, int descriptor) {
  std::string bytes(kLengthBytes, '\0');
  COVEY_CHECK(message.AppendToString(&bytes) && bytes.size() - kLengthBytes <= kLargestMessage);
  const uint32_t length = htole32(bytes.size() - kLengthBytes);
  std::memcpy(bytes.data(), &length, kLengthBytes);
  unsent_.push_back({std::move(bytes), descriptor});
  if (unsent_.size() == 1) Flush();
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
      return;
    }
    frame.sent += count;
    if (frame.sent == frame.bytes.size()) unsent_.pop_front();
  }
}

absl::StatusOr<bool> FramedSocket::Receive(google::protobuf::MessageLite& message) {
  while (true) {
    if (const size_t held = received_.size() - taken_; held >= kLengthBytes) {
      uint32_t length = 0;
      std::memcpy(&length, received_.data() + taken_, kLengthBytes);
      length = le32toh(length);
      if (length > kLargestMessage) return absl::DataLossError("a message is too large");
      if (held - kLengthBytes >= length) {
        const char* body = received_.data() + taken_ + kLengthBytes;
        taken_ += kLengthBytes + length;
        if (!message.ParseFromArray(body, length))
          return absl::DataLossError("a message is damaged");
        return true;
      }
    }
    COVEY_ASSIGN_OR_RETURN(const bool more, ReadMore());
    if (!more) return false;
  }
}

Fd FramedSocket::TakeDescriptor() {
  if (descriptors_.empty()) return {};
  Fd descriptor = std::move(descriptors_.front());
  descriptors_.pop_front();
  return descriptor;
}

// The kernel ends a read at a write that carried a descriptor, so each read brings at most one.
absl::StatusOr<bool> FramedSocket::ReadMore() {
  std::array<char, 16 * 1024> block;
  Envelope envelope(block.data(), block.size());
  const ssize_t count = recvmsg(fd(), &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0 && errno == EAGAIN) return false;
  if (count <= 0) return absl::UnavailableError("the connection has ended");

  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(int));
    descriptors_.emplace_back(descriptor);
  } else if (envelope.header.msg_flags & MSG_CTRUNC) {
    descriptors_.emplace_back();
  }
  received_.erase(0, std::exchange(taken_, 0));
  received_.append(block.data(), count);
  return true;
}

}  // namespace covey
