// A process's session with its worker, on which both SDKs are built. It knows nothing of how values
// are encoded. Any thread may use it, and none of its locks is held while a callback runs.
//
// A status that stands for a Failure carries it: see FailureOf. In the child of a fork every call
// fails with FAILED_PRECONDITION, and destructors do nothing that the parent could notice.

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>
#include <absl/types/span.h>

#include "common/clock.h"
#include "common/object_id.h"
#include "covey/internal/session.pb.h"
#include "sdk/cpp/client/cluster_access.h"

namespace covey::client {

class Poller;
class Replica;
class Reporter;

absl::Status ToStatus(const internal::Failure& failure);
std::optional<internal::Failure::Kind> FailureOf(const absl::Status& status);

// A hold on an object, or on an actor. Making, copying and destroying one does no I/O, and takes no
// lock that is held during a wait. It may outlive its client.
class Ref {
 public:
  struct State;

  Ref() = default;
  explicit Ref(std::shared_ptr<State> state) : state_(std::move(state)) {}

  explicit operator bool() const { return state_ != nullptr; }
  ObjectId id() const;
  State* state() const { return state_.get(); }

 private:
  std::shared_ptr<State> state_;
};

// A value to be written. The pieces are joined as they are; a blob starts at a multiple of 64.
struct Payload {
  std::vector<absl::string_view> pieces;
  std::vector<Ref> contained;
};

// A value that has been read. A blob stays pinned, and mapped read-only, for as long as `keeper`
// lives, even after its client has gone. It holds what the value contains.
struct Contents {
  // Has the failure, the form and the ids that are contained. Its bytes are in `bytes`.
  const internal::Value* value = nullptr;
  absl::string_view bytes;
  std::shared_ptr<const void> keeper;
};

// How a caller waits.
struct Patience {
  Instant deadline = kNever;

  // Asked when a signal has come, and a few times a second. If it returns true, the wait ends with
  // CANCELLED.
  std::function<bool()> interrupted;

  // False if the answer passes through the head's disk, or the caller is one of a crowd. Polling
  // then only takes the CPU from those that make the answer.
  bool may_spin = true;
};

// For a thread on which several calls take turns, such as fibers, and which must therefore not
// block.
class Parker {
 public:
  // Until it is destroyed, the calling thread's waits go through this.
  Parker();
  virtual ~Parker();

  // Calls `arm` with a function that any thread may call, once or more and at any later time, and
  // suspends the caller until it has been called or `deadline` has come.
  virtual void Park(Instant deadline, absl::FunctionRef<void(std::function<void()>)> arm) = 0;
};

// The calls that the process is given.
struct Incoming {
  internal::Call call;

  // Not null. It stays the same object until the process gets another lease.
  std::shared_ptr<const internal::ToProcess::Assignment> assignment;

  // Null unless the call is a trial.
  std::shared_ptr<Reporter> reporter;

  // Null unless the call is the constructor of a replica. It lasts as long as the client.
  Replica* replica = nullptr;
};

class Client {
 public:
  // For a driver. Returns once the head has its job.
  static absl::StatusOr<std::shared_ptr<Client>> Join(const ClusterChoice& choice,
                                                      const internal::Job& job,
                                                      const Patience& patience);
  static absl::StatusOr<std::shared_ptr<Client>> Join(std::unique_ptr<ClusterAccess> access,
                                                      const internal::Job& job,
                                                      const Patience& patience);

  // For a fork of a template. The process exits at once if its worker goes.
  static absl::StatusOr<std::shared_ptr<Client>> Adopt(Fd socket);

  virtual ~Client() = default;

  // A driver's job ends, and so does a private cluster that it started. Waits end, and later calls
  // fail, with UNAVAILABLE. Safe to repeat.
  virtual void Close() = 0;

  virtual const internal::ToProcess::Welcome& welcome() const = 0;

  // Null except in a driver, and after Close.
  virtual const ClusterAccess* access() const = 0;

  // Objects.

  // For an id that was decoded from a value that is still held, or from a call that has not
  // finished.
  virtual Ref Hold(ObjectId id) = 0;

  // For an actor or a placement group that is about to be created.
  virtual absl::StatusOr<Ref> NewRef() = 0;

  virtual absl::StatusOr<Ref> Put(const Payload& payload, internal::Value::Form form) = 0;

  // Waits until `needed` of `refs` are ready, which a failed one is too. DEADLINE_EXCEEDED if they
  // are not in time, and a DEADLOCK failure if they never would be. A process that runs calls lends
  // its CPUs meanwhile, and first gives back the tasks that it has not started.
  virtual absl::Status Wait(absl::Span<const Ref> refs, size_t needed,
                            const Patience& patience) = 0;

  // These two never wait. The second gives nothing unless the value is ready and small.
  virtual bool IsReady(const Ref& ref) = 0;
  virtual std::optional<Contents> Peek(const Ref& ref) = 0;

  // Waits until the objects are ready and their bytes are on this node, several at a time. An
  // object that has failed, or is lost, is no error of this call: its value has the failure.
  virtual absl::StatusOr<std::vector<Contents>> Read(absl::Span<const Ref> refs,
                                                     const Patience& patience) = 0;

  // Calls `then` once the object is ready or the session is over: now, or later on any thread. It
  // must not wait. Nothing is lent meanwhile.
  virtual void WhenReady(const Ref& ref, absl::AnyInvocable<void()> then) = 0;

  // Calls.

  // The number for Call.profile. The caller holds the attachments until this returns.
  virtual absl::StatusOr<uint32_t> Define(const internal::Profile& profile) = 0;

  // Fills in the call's id, arguments, contained objects and parent, and returns its results. The
  // caller holds its code, its actor and its dependencies until this returns. `call` may be used
  // again.
  virtual absl::StatusOr<std::vector<Ref>> Submit(internal::Call& call,
                                                  const Payload& arguments) = 0;

  // Fills in the id and the arguments of `request.spec.constructor`, as Submit does. The reply's
  // actor is held by the Ref.
  struct Answer {
    internal::ControlReply reply;
    Ref actor;
  };
  virtual absl::StatusOr<Answer> CreateActor(internal::Control::CreateActor request,
                                             const Payload& arguments,
                                             const Patience& patience) = 0;

  virtual absl::Status Cancel(const Ref& result, bool force, bool recursive) = 0;

  // Waits for the head, for as long as that is away. A reply with a failure is an error.
  virtual absl::StatusOr<Answer> Ask(const internal::Control& request,
                                     const Patience& patience) = 0;

  // The same for experiments. An answer with a code is an error. A submission gets an idempotency
  // key if it has none. A process that runs calls lends its CPUs while it follows one.
  virtual absl::StatusOr<internal::ExperimentAnswer> CallExperiments(internal::ExperimentCall call,
                                                                     Patience patience) = 0;

  // For a driver. Waits for what its processes print, and for notices. Empty once the session is
  // over and all has been taken. If nobody takes it, output past a limit is dropped, with a notice.
  virtual std::vector<internal::Output> TakeOutput() = 0;

  // Running calls.

  // Waits for the next call, which from then on counts as started. Nothing once the process is to
  // exit, or if patience runs out. Several threads may wait here, and calls are handed out in
  // order. The calling thread's waits and submissions count as that call's until it finishes it:
  // see also SetCurrentCall.
  virtual std::optional<Incoming> NextCall(const Patience& patience) = 0;
  std::optional<Incoming> NextCall() { return NextCall({}); }

  // For an event loop, in place of NextCall. `descriptor` is readable when the loop has events of
  // its own. Call it once. The poller lasts as long as the client.
  virtual absl::StatusOr<Poller*> StartPolling(int descriptor) = 0;

  // For a thread that runs calls which another has taken. Its waits block `slots` of the process's
  // concurrent calls.
  virtual void SetCurrentCall(ObjectId call, uint32_t slots) = 0;

  // The call's arguments, and then each of its dependencies other than stored arguments. They are
  // good for as long as `call` is, and those with a `keeper` for as long as that is.
  virtual absl::StatusOr<std::vector<Contents>> ReadInputs(const internal::Call& call,
                                                           const Patience& patience) = 0;

  // The next item of a streaming call.
  virtual absl::Status Yield(ObjectId call, const Payload& item) = 0;

  // One of these ends each call. If a result cannot be stored, the call fails with the reason.
  virtual void Finish(ObjectId call, absl::Span<const Payload> results) = 0;
  virtual void Fail(ObjectId call, const internal::Failure& failure, const Payload& exception,
                    bool retry) = 0;

  // Has `interrupt` called, on any thread, with each call that is cancelled after it has started.
  virtual void OnCancel(std::function<void(ObjectId)> interrupt) = 0;

  // The actor is about to exit on purpose. NextCall gives nothing from now on.
  virtual void Leave() = 0;
};

}  // namespace covey::client
