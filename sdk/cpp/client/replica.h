// What the process of a replica needs besides the calls of any actor, for both SDKs.
//
// Requests come from Client::NextCall, and count as started from then on. So take one only when its
// handler can start: until then, a cancel drops it and another replica can have it.

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sdk/cpp/client/client.h"

namespace covey::client {

// Any thread may use it.
class Replica {
 public:
  // Something to do that is no request.
  struct Chore {
    enum class Kind { kCheck, kReconfigure };

    Kind kind;

    // For kReconfigure.
    std::string user_config;
  };

  virtual ~Replica() = default;

  // As it was at the start.
  virtual const internal::ReplicaBrief& brief() const = 0;

  // Blocks the thread until the next chore of this kind. Nothing once the process is to exit. Each
  // ends with EndChore, whose `error` is empty if it went well.
  virtual std::optional<Chore> NextChore(Chore::Kind kind) = 0;
  virtual void EndChore(Chore::Kind kind, const std::string& error) = 0;

  // The user has no check, so each succeeds at once and is no chore.
  virtual void PassChecks() = 0;

  // A handler's own running time is the sum of its spans from Run to Pause, or to the end of its
  // call. Run may be repeated. The time starts again with each part of a stream.
  virtual void Run(ObjectId call) = 0;
  virtual void Pause(ObjectId call) = 0;

  // In place of those two, for handlers that share one event loop. A turn lasts until the next, or
  // until the loop rests. It counts for `call`, which may be none, and also by itself, so that
  // whatever holds up the loop is found, unless that is the constructor or a `reconfigure`. Rests
  // count for the handlers that have been cancelled and yet go on.
  virtual void Turn(ObjectId call) = 0;
  virtual void Rest() = 0;

  // Sends the next part of the response to a call that has `http`, in as many pieces as it takes.
  // `head` has the status, the headers and any length in the first part, and is empty after that.
  // The last part ends the call. It does not wait for the client. An error, which leaves the call
  // unfinished, if the head is too large. After a cancel, only the last piece is sent.
  virtual absl::Status Respond(ObjectId call, internal::HttpPiece head, absl::string_view body,
                               bool is_last) = 0;

  // Whether the client has taken enough of the response for more to be made. If not, `then` is
  // called, on any thread, once it has or the call is cancelled. It must not wait.
  virtual bool HasRoom(ObjectId call, std::function<void()> then) = 0;
};

}  // namespace covey::client
