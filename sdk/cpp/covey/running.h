// What other threads, and the code of a call, may ask of a process that runs calls. In a driver
// nothing is ever cancelled or assigned. Any thread may use these.

#pragma once

#include <memory>
#include <string>

#include <absl/functional/function_ref.h>

#include "common/clock.h"
#include "common/object_id.h"
#include "sdk/cpp/client/client.h"

namespace covey::inline sdk {

class Turns;

// For the executor.

// Once, before the first call.
void WatchCalls(client::Client& client);

// For the first call of each assignment.
void ShareAssignment(const client::Incoming& incoming);

// Null once calls no longer take turns.
void ShareTurns(Turns* turns);

// Whether a call that has ended was cancelled. It is forgotten.
bool TakeCancelled(ObjectId call);

// For the code of a call.

// Null unless this process is running a trial.
std::shared_ptr<client::Reporter> CurrentReporter();

// Lets other calls run until `done` holds, the deadline comes or the current call is cancelled.
// Whoever makes `done` hold then calls WakeCall.
void WaitInCall(absl::FunctionRef<bool()> done, Instant deadline);
void WakeCall(ObjectId call);

// While this lives, the current call waits for something else. A replica does not count that as its
// handler's running time, so that it is not taken to be stuck behind a queue or a slow client.
class Waiting {
 public:
  Waiting();
  Waiting(const Waiting&) = delete;
  ~Waiting();

 private:
  // Null unless a replica's call is waiting.
  client::Replica* replica_;
  ObjectId call_;
};

// The message of the user's error, as UTF-8 and cut to a length that can be sent.
std::string MessageOf(const absl::Status& error);

// Call while handling an exception. The message of most starts with kThrew.
absl::Status ThrownError();
inline constexpr absl::string_view kThrew = "threw ";

// Runs the user's code, and turns what that throws into a status.
template <typename Body>
absl::Status Guarded(Body body) {
  try {
    return body();
  } catch (...) {
    return ThrownError();
  }
}

}  // namespace covey::inline sdk
