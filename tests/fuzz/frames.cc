// Reads an input as what a user's process does, while its worker reads. Each step is a letter and a
// byte N, and any other letter is passed over:
//
//   m N        send a message that grows with N, and in a short input to 1 MiB
//   r N BYTES  send these N bytes as they are
//   c N        from now on, let the worker read after every N bytes, or with 0 when there is no
//   room d N BYTES  overwrite the Nth word of the outbox's memory with these 8 bytes
//
// The same bytes go through an outbox and through a socket.

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include <google/protobuf/stubs/logging.h>

#include "common/check.h"
#include "common/framing.h"
#include "common/outbox.h"
#include "common/protocol.h"
#include "covey/internal/lease.pb.h"
#include "tests/fuzz/target.h"

namespace covey {
namespace {

// Frames do not look into their messages, and this one brings little generated code with it.
using Message = internal::Launch;

constexpr size_t kMostBytes = 2 << 20;
constexpr int kMostCuts = 64;

// What a reader made of a stream: its messages, serialized, and whether it then refused the rest.
struct Reading {
  std::vector<std::string> messages;
  bool refused = false;

  // Takes from `next` until that has no message.
  template <typename Next>
  void TakeAll(Next next) {
    for (Message message; !refused;) {
      const absl::StatusOr<bool> taken = next(message);
      refused = !taken.ok();
      if (refused) COVEY_CHECK(absl::IsDataLoss(taken.status()));
      if (!taken.value_or(false)) return;
      messages.push_back(message.SerializeAsString());
    }
  }

  bool operator==(const Reading&) const = default;
};

// The format, read with the whole stream at hand.
Reading Expected(absl::string_view stream) {
  Reading reading;
  reading.TakeAll([&](Message& message) -> absl::StatusOr<bool> {
    if (stream.size() < 4) return false;
    size_t length = 0;
    for (int i = 3; i >= 0; --i) length = length * 256 + static_cast<uint8_t>(stream[i]);
    if (length > kLargestFrame) return absl::DataLossError("too large");
    if (stream.size() < 4 + length) return false;
    if (!message.ParseFromArray(stream.data() + 4, length)) return absl::DataLossError("damaged");
    stream.remove_prefix(4 + length);
    return true;
  });
  return reading;
}

class ThroughOutbox {
 public:
  const Reading& reading() const { return reading_; }
  bool damaged() const { return damaged_; }

  void Send(absl::string_view bytes) {
    // A writer trusts the memory, so it is done once that is damaged.
    while (!damaged_ && !reading_.refused) {
      bytes.remove_prefix(writer_.Write(bytes));
      if (bytes.empty()) return;
      COVEY_CHECK(writer_.has_unread() && !reader_.StopWatching());
      Read();
      COVEY_CHECK(writer_.WaitForRoom(Instant()));
    }
  }

  void Damage(size_t offset, absl::string_view bytes) {
    COVEY_CHECK(pwrite(file_.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes));
    damaged_ = true;
  }

  void Read() {
    if (reading_.refused) return;
    const absl::StatusOr<bool> read = reader_.Read(frames_);
    if (!read.ok()) {
      COVEY_CHECK(damaged_ && absl::IsDataLoss(read.status()));
      reading_.refused = true;
      return;
    }
    reading_.TakeAll([&](Message& message) { return frames_.Take(message); });

    // Memory follows what has arrived, and not what a length or a counter claims.
    if (*read) most_read_ += kOutboxBytes;
    COVEY_CHECK(frames_.Room(0).size() <= 2 * most_read_);

    // All is read, so the worker may sleep, and the next write must wake it once.
    COVEY_CHECK(reader_.StopWatching() || damaged_);
    if (!damaged_) COVEY_CHECK(!writer_.has_unread() && writer_.MustWake() && !writer_.MustWake());
  }

 private:
  Fd file_ = CreateOutbox().value();
  OutboxWriter writer_ = OutboxWriter::Map(file_).value();
  OutboxReader reader_ = OutboxReader::Map(file_).value();
  FrameBuffer frames_;
  Reading reading_;
  size_t most_read_ = 0;
  bool damaged_ = false;
};

struct Sockets {
  static Sockets Open() {
    std::array<int, 2> ends{};
    COVEY_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    return {FramedSocket(Fd(ends[0])), FramedSocket(Fd(ends[1]))};
  }

  void SendBytes(absl::string_view bytes) {
    while (!bytes.empty() && !reading.refused) {
      const ssize_t count = write(sender.fd(), bytes.data(), bytes.size());
      if (count > 0) bytes.remove_prefix(count);
      if (!bytes.empty()) Read();
    }
  }

  void SendMessage(const Message& message) {
    if (reading.refused) return;
    for (sender.Send(message); sender.has_unsent() && !reading.refused; sender.Flush()) Read();
    COVEY_CHECK(sender.has_unsent() == (sender.unsent_bytes() > 0));
  }

  void Read() {
    reading.TakeAll([&](Message& message) { return receiver.Receive(message); });
  }

  FramedSocket sender;
  FramedSocket receiver;
  Reading reading;
};

// No two near places in it are alike, so bytes that are lost or out of order show.
Message MessageOfSize(size_t size) {
  static const std::string kBytes = [] {
    std::string bytes(1 << 20, 0);
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
    return bytes;
  }();
  Message message;
  message.set_hosting(kBytes.data(), size);
  return message;
}

class Script {
 public:
  explicit Script(absl::string_view input) : rest_(input), may_be_large_(input.size() <= 24) {}

  void Run() {
    while (rest_.size() >= 2 && stream_.size() < kMostBytes) {
      const char step = Take(1).front();
      if (absl::string_view("mrcd").find(step) == absl::string_view::npos) continue;
      const size_t n = static_cast<uint8_t>(Take(1).front());
      if (step == 'm') SendMessage(MessageOfSize(n >= 240 && may_be_large_ ? (n - 239) << 16 : n));
      if (step == 'r') SendBytes(Take(n));
      if (step == 'c') cut_ = n;
      if (step == 'd') {
        outbox_.Damage(8 * n, Take(8));
        outbox_.Read();
      }
    }
    outbox_.Read();
    sockets_.Read();

    const Reading expected = Expected(stream_);
    COVEY_CHECK(sockets_.reading == expected);
    COVEY_CHECK(outbox_.reading() == expected || outbox_.damaged());
    if (only_messages_) COVEY_CHECK(expected == sent_);
  }

 private:
  absl::string_view Take(size_t count) {
    const absl::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void SendMessage(const Message& message) {
    sent_.messages.push_back(message.SerializeAsString());
    const size_t size = sent_.messages.back().size();
    std::string frame;
    COVEY_CHECK(size == 0 || (!AppendFrame(message, size - 1, frame) && frame.empty()));
    COVEY_CHECK(AppendFrame(message, size, frame));
    if (cut_ > 0) return SendInCuts(frame);
    stream_ += frame;
    outbox_.Send(frame);
    sockets_.SendMessage(message);
  }

  void SendBytes(absl::string_view bytes) {
    only_messages_ = false;
    SendInCuts(bytes);
  }

  void SendInCuts(absl::string_view bytes) {
    stream_.append(bytes.data(), bytes.size());
    while (!bytes.empty()) {
      const bool cuts = cut_ > 0 && cuts_++ < kMostCuts;
      const absl::string_view part = bytes.substr(0, cuts ? cut_ : bytes.size());
      bytes.remove_prefix(part.size());
      outbox_.Send(part);
      sockets_.SendBytes(part);
      if (!cuts) continue;
      outbox_.Read();
      sockets_.Read();
    }
  }

  absl::string_view rest_;
  bool may_be_large_;  // Large messages are slow, and would take most of the time.
  ThroughOutbox outbox_;
  Sockets sockets_ = Sockets::Open();
  std::string stream_;
  Reading sent_;
  bool only_messages_ = true;
  size_t cut_ = 0;
  int cuts_ = 0;
};

}  // namespace
}  // namespace covey

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Protobuf logs each string that is not UTF-8.
  const google::protobuf::LogSilencer quiet;
  covey::Script({reinterpret_cast<const char*>(data), size}).Run();
  return 0;
}
