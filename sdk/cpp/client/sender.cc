#include "sdk/cpp/client/sender.h"

#include <poll.h>
#include <sys/socket.h>

#include <absl/strings/str_cat.h>

#include "common/protocol.h"
#include "common/text.h"

namespace covey::client {
namespace {

// Workers add to a message before they pass it on.
constexpr size_t kLargestMessage = kLargestFrame / 4 * 3;

constexpr Duration kWakeInterval = std::chrono::microseconds(100);
constexpr Duration kHangUpInterval = std::chrono::milliseconds(50);
constexpr int kChangesInAMessage = 4096;

absl::Status WorkerGone() { return absl::UnavailableError("this process has lost its worker"); }

bool HasHungUp(int socket) {
  pollfd interest = {.fd = socket, .events = POLLRDHUP};
  return poll(&interest, 1, 0) > 0;
}

// Moves ids from the front of `from`, for as long as `room` lasts.
void Fill(absl::Span<const ObjectId>& from, google::protobuf::RepeatedPtrField<internal::Id>& to,
          int& room) {
  for (; room > 0 && !from.empty(); --room, from.remove_prefix(1)) from.front().WriteTo(to.Add());
}

}  // namespace

absl::Status Sender::Send(const internal::FromProcess& message, Haste haste) {
  std::unique_lock lock(mutex_);
  // The caller holds all that its message refers to, so releases may go first too. That way the
  // memory of a blob that was dropped can be used for the next.
  if (haste != Haste::kSilent && !WriteChanges()) return WorkerGone();
  if (!AppendFrame(message, kLargestMessage, frame_)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a request of ", FormatBytes(message.ByteSizeLong()), " is over the limit of ",
        FormatBytes(kLargestMessage), "; put what is large in it into an object, or split it"));
  }
  if (!WriteFrame()) return WorkerGone();
  if (haste == Haste::kSilent) return absl::OkStatus();

  bool wake = outbox_.MustWake();
  if (haste != Haste::kNone) {
    const Instant now = Clock::now();
    wake |= haste == Haste::kNow || paused_ || now - last_wake_ >= kWakeInterval;
    if (wake) {
      last_wake_ = now;
      paused_ = false;
    }
    unannounced_.store(!wake, std::memory_order_release);
  }
  lock.unlock();
  if (wake) Wake();
  return absl::OkStatus();
}

void Sender::SendChanges() {
  if (!references_.has_changes()) return;
  const std::lock_guard lock(mutex_);
  if (WriteChanges() && outbox_.MustWake()) Wake();
}

void Sender::Pause() {
  paused_ = true;
  if (unannounced_.exchange(false) && outbox_.has_unread()) Wake();
}

bool Sender::WriteChanges() {
  if (!references_.has_changes()) return true;
  references_.TakeChanges(changes_);
  absl::Span<const ObjectId> holds = changes_.holds;
  absl::Span<const ObjectId> releases = changes_.releases;
  absl::Span<const BlobId> unpins = changes_.unpins;
  while (!holds.empty() || !releases.empty() || !unpins.empty()) {
    // An object that is released may be all that keeps one that is newly held.
    int room = kChangesInAMessage;
    changes_message_.Clear();
    Fill(holds, *changes_message_.mutable_holds(), room);
    Fill(releases, *changes_message_.mutable_releases(), room);
    Fill(unpins, *changes_message_.mutable_unpins(), room);
    AppendFrame(changes_message_, kLargestMessage, frame_);
    if (!WriteFrame()) return false;
  }
  return true;
}

bool Sender::WriteFrame() {
  absl::string_view rest = frame_;
  rest.remove_prefix(outbox_.Write(rest));
  while (!rest.empty()) {
    outbox_.MustWake();
    Wake();
    if (!outbox_.WaitForRoom(Clock::now() + kHangUpInterval) && HasHungUp(socket_)) break;
    rest.remove_prefix(outbox_.Write(rest));
  }
  frame_.clear();
  if (frame_.capacity() > kOutboxBytes) frame_.shrink_to_fit();
  return rest.empty();
}

// If the socket is full, the worker has wakes enough.
void Sender::Wake() {
  const char zero = 0;
  send(socket_, &zero, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace covey::client
