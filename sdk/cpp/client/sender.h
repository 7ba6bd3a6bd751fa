#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "common/outbox.h"
#include "covey/internal/session.pb.h"
#include "sdk/cpp/client/references.h"

namespace covey::client {

// How many ids, or results, one message may have.
inline constexpr size_t kMostReferences = 1'000'000;

// Writes to the outbox, and decides when to wake the worker. One that is watching finds a message
// within a millisecond anyway, and each wake costs as much as tens of calls. Any thread may use it.
class Sender {
 public:
  enum class Haste {
    // It matters only if the process dies, and says nothing of objects. It never wakes the worker.
    kSilent,
    // Nobody waits for it.
    kNone,
    // One of what may be many: the first after a pause wakes the worker, and then one now and then.
    kBatched,
    kNow,
  };

  // `socket` and `references` must outlive this.
  Sender(OutboxWriter outbox, int socket, References& references)
      : socket_(socket), references_(references), outbox_(std::move(outbox)) {}

  // Sends the changes to what the process holds, and then `message`. Waits only while the outbox is
  // full. INVALID_ARGUMENT if the message is too large, and UNAVAILABLE if the worker has gone.
  absl::Status Send(const internal::FromProcess& message, Haste haste);

  // The same, for a message that is small and whose loss only matters to a worker that is there.
  void Tell(const internal::FromProcess& message, Haste haste) {
    Send(message, haste).IgnoreError();
  }

  void SendChanges();

  // The caller is about to wait for what comes of its messages. Never waits itself.
  void Pause();

 private:
  // These need the lock.
  bool WriteChanges();
  bool WriteFrame();

  void Wake();

  const int socket_;
  References& references_;

  std::atomic<bool> paused_ = true;

  // A message that somebody may wait for has been written since the last wake.
  std::atomic<bool> unannounced_ = false;

  std::mutex mutex_;
  OutboxWriter outbox_;
  Instant last_wake_;
  std::string frame_;
  References::Changes changes_;
  internal::FromProcess changes_message_;
};

}  // namespace covey::client
