#pragma once

#include <memory>
#include <string>

#include "common/file.h"
#include "common/ids.h"
#include "common/status.h"
#include "covey/internal/session.pb.h"

namespace covey::worker {

// The worker's connections to user processes. Used on one loop, which it never blocks.
//
// Each is one Unix socket. The worker writes framed ToProcess messages to it, the first two of them
// empty and with a descriptor each: the process's outbox (common/outbox.h), and the object store.
// The process writes framed FromProcess messages to its outbox, and to the socket only the zero
// bytes that wake the worker. Anything else ends its session. A driver for which there is no room
// gets one message, whose `ended` says so.
class Sessions {
 public:
  // Called on the loop, never from within a call to Sessions other than Drain; must not wait.
  class Listener {
   public:
    virtual ~Listener() = default;

    // A process of this user has connected to the listening socket. Returns a new id for it.
    virtual ProcessId OnDriver() = 0;

    // The listener may take what it likes from `message`.
    virtual void OnMessage(ProcessId process, internal::FromProcess& message) = 0;

    // After its last message, unless Close came first. UNAVAILABLE if it just hung up, and
    // DATA_LOSS if it sent something malformed. A last Send may still reach it.
    virtual void OnClosed(ProcessId process, const absl::Status& why) = 0;

    // It was backed up, and no longer is.
    virtual void OnRoom(ProcessId process) = 0;
  };

  // `listener` must outlive this, and `store` stay open.
  static std::unique_ptr<Sessions> Create(Listener& listener, int store);

  // Hangs up on every process, and calls the listener no more.
  virtual ~Sessions() = default;

  // Opens a socket in the abstract namespace for drivers, and returns its name.
  virtual absl::StatusOr<std::string> Listen() = 0;

  // Opens a session for a process that is about to be started, and returns that process's end.
  virtual absl::StatusOr<Fd> Open(ProcessId process) = 0;

  // These do nothing for a session that is closed. What the socket does not take now is kept.
  virtual void Send(ProcessId process, const internal::ToProcess& message) = 0;

  // Whether megabytes wait for the process to read them.
  virtual bool IsBackedUp(ProcessId process) const = 0;

  // Passes on, now, every whole message that the process has written.
  virtual void Drain(ProcessId process) = 0;

  // Sends what the socket takes now, and hangs up. May be called from the listener.
  virtual void Close(ProcessId process) = 0;
};

}  // namespace covey::worker
