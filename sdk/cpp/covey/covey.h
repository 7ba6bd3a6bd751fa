// Tasks, actors and objects for C++. See docs/cpp.md.
//
//   int Square(int x) { return x * x; }
//
//   int main(int argc, char** argv) {
//     if (!covey::Init(argc, argv).ok()) return 1;
//     covey::Ref<int> square = covey::Run<Square>(7);
//     covey::Actor<Counter> counter = covey::Spawn<Counter>(0);
//     absl::StatusOr<int> total = covey::Get(counter.Call<&Counter::Add>(square));
//   }
//
// Any thread may call these functions. Submitting returns no status: whatever goes wrong is carried
// by the Ref, to Get and to every call that depends on it.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "covey/codec.h"
#include "covey/invoke.h"
#include "covey/options.h"
#include "covey/ref.h"

// The covey program that goes with this library. The CMake target Covey::covey says where it is.
#ifndef COVEY_PROGRAM
#define COVEY_PROGRAM "covey"
#endif

namespace covey::inline sdk {

// The cluster.

// Joins a cluster, or starts a private one. Call it first thing in main: workers run this same
// program, with the same arguments, and there it never returns. It needs the covey program:
// $COVEY_BINARY, else `covey_program` if this host has that, else the one on PATH.
absl::Status Init(int argc, char** argv, const InitOptions& options = {},
                  const char* covey_program = COVEY_PROGRAM);

// Ends all that this program has started, but for detached actors. It also happens at exit, and
// when the program dies. Does nothing in a task or an actor.
void Shutdown();

absl::StatusOr<Amounts> ClusterResources();
absl::StatusOr<Amounts> AvailableResources();

// Tasks.

// Runs a function somewhere in the cluster. It may return void, T, absl::Status or
// absl::StatusOr<T>. A Ref<T> may be given for a T: the call then starts once that is ready.
template <auto kFunction, typename... Args>
auto Run(const TaskOptions& options, const Args&... args) {
  static_assert(std::is_function_v<std::remove_pointer_t<decltype(kFunction)>>,
                "covey: Run takes a function. For a method, use Actor::Call");
  using Signature = detail::SignatureOf<kFunction>;
  return Ref<typename Signature::Result>(
      detail::SubmitTask(detail::kFunctionEntry<kFunction>, options, Signature::Encode(args...)));
}

template <auto kFunction, typename... Args>
auto Run(const Args&... args) {
  return Run<kFunction>(TaskOptions(), args...);
}

// A call that has not started never will. One that has is told, through CallIsCancelled and by the
// end of its waits. Either way its result is CANCELLED, unless it had finished.
template <typename T>
absl::Status Cancel(const Ref<T>& result, const CancelOptions& options = {}) {
  return detail::CancelCall(result.handle(), options);
}

// Actors.

// An object of class `Class` in a process of its own. Unless it is detached, it ends when its
// creator does, or else once its last handle has gone and its calls are done. Handles are cheap to
// copy, and may be passed to other calls.
template <typename Class>
class Actor {
 public:
  // Refers to nothing.
  Actor() = default;

  // As Run, for a method. The calls of one process start in the order in which it made them.
  template <auto kMethod, typename... Args>
  auto Call(const Args&... args) const {
    using Signature = detail::SignatureOf<kMethod>;
    static_assert(std::is_base_of_v<typename Signature::Owner, Class>,
                  "covey: this is not a method of the actor's class");
    return Ref<typename Signature::Result>(detail::SubmitCall(detail::kMethodEntry<Class, kMethod>,
                                                              handle_, Signature::Encode(args...)));
  }

  // An actor knows only the methods that its own program calls. This adds those that only other
  // programs call. It does its work by being compiled.
  template <auto... kMethods>
  static void Export() {
    (static_cast<void>(&detail::kMethodEntry<Class, kMethods>), ...);
  }

  // Why Spawn failed at once, such as a bad option or a name that is taken. Every call then fails
  // with this. An error in the constructor comes later, with the first result.
  absl::Status status() const { return handle_.handle.status(); }

  // For Covey's own templates.
  explicit Actor(detail::ActorHandle handle) : handle_(std::move(handle)) {}
  const detail::ActorHandle& handle() const { return handle_; }

 private:
  detail::ActorHandle handle_;
};

template <typename Class>
struct Codec<Actor<Class>> {
  static void Write(Writer& writer, const Actor<Class>& actor) {
    detail::Wire::WriteHandle(writer, actor.handle().handle);
    writer.Write(actor.handle().max_call_retries);
  }
  static Actor<Class> Read(Reader& reader) {
    return Actor<Class>({detail::Wire::ReadHandle(reader), reader.Read<int>()});
  }
};

// Starts an actor, with these arguments for its constructor, and does not wait for it.
template <typename Class, typename... Args>
Actor<Class> Spawn(const ActorOptions& options, const Args&... args) {
  return Actor<Class>(detail::CreateActor(detail::Construct<Class>(args...), options));
}

template <typename Class, typename... Args>
Actor<Class> Spawn(const Args&... args) {
  return Spawn<Class>(ActorOptions(), args...);
}

// NOT_FOUND if no actor has this name, and INVALID_ARGUMENT if it is of another class.
template <typename Class>
absl::StatusOr<Actor<Class>> FindActor(const std::string& name,
                                       const std::string& name_space = "") {
  absl::StatusOr<detail::ActorHandle> found = detail::FindActor(typeid(Class), name, name_space);
  if (!found.ok()) return found.status();
  return Actor<Class>(*std::move(found));
}

// Kills its process, and ends all that it owns. Its destructor does not run.
template <typename Class>
absl::Status Kill(const Actor<Class>& actor, const KillOptions& options = {}) {
  return detail::KillActor(actor.handle().handle, options);
}

// Objects.

// Stores a copy of `value`, so that many calls can share it.
template <typename T>
Ref<T> Put(const T& value) {
  Writer writer;
  writer.WriteMember(value);
  return Ref<T>(detail::PutValue(writer));
}

// Waits for a value. An error that its call returned or threw comes back with its code. After the
// timeout the result is DEADLINE_EXCEEDED, and the call runs on.
template <typename T>
absl::StatusOr<T> Get(const Ref<T>& ref, absl::Duration timeout = absl::InfiniteDuration()) {
  std::optional<T> value;
  absl::Status status = detail::ReadValues(
      1, [&](size_t) -> auto& { return ref.handle(); }, timeout,
      [&](Reader& reader) { value.emplace(reader.Read<T>()); });
  if (!status.ok()) return status;
  return absl::StatusOr<T>(absl::in_place, *std::move(value));
}

// All of the values, in order, or the first error.
template <typename T>
absl::StatusOr<std::vector<T>> Get(const std::vector<Ref<T>>& refs,
                                   absl::Duration timeout = absl::InfiniteDuration()) {
  std::vector<T> values;
  values.reserve(refs.size());
  absl::Status status = detail::ReadValues(
      refs.size(), [&](size_t i) -> auto& { return refs[i].handle(); }, timeout,
      [&](Reader& reader) { values.push_back(reader.Read<T>()); });
  if (!status.ok()) return status;
  return values;
}

absl::Status Get(const Ref<void>& ref, absl::Duration timeout = absl::InfiniteDuration());
absl::Status Get(const std::vector<Ref<void>>& refs,
                 absl::Duration timeout = absl::InfiniteDuration());

// As Get, with no copy.
template <typename T>
absl::StatusOr<View<T>> GetView(const Ref<std::vector<T>>& ref,
                                absl::Duration timeout = absl::InfiniteDuration()) {
  return Get(Ref<View<T>>(ref.handle()), timeout);
}

template <typename T>
struct Progress {
  std::vector<Ref<T>> ready;
  std::vector<Ref<T>> pending;
};

// Waits until `count` of `refs` are ready, which a failed one is too, or until the timeout, which
// is no error. No more than `count` are in `ready`, and both lists keep their order.
template <typename T>
absl::StatusOr<Progress<T>> Wait(const std::vector<Ref<T>>& refs, size_t count = 1,
                                 absl::Duration timeout = absl::InfiniteDuration()) {
  const absl::StatusOr<std::vector<bool>> ready = detail::WaitForValues(
      refs.size(), [&](size_t i) -> auto& { return refs[i].handle(); }, count, timeout);
  if (!ready.ok()) return ready.status();
  Progress<T> progress;
  for (size_t i = 0; i < refs.size(); ++i) {
    ((*ready)[i] ? progress.ready : progress.pending).push_back(refs[i]);
  }
  return progress;
}

// Inside a task or an actor.

// The GPUs that it holds, as CUDA_VISIBLE_DEVICES names them. Empty in the driver.
std::vector<std::string> GpuIds();

// Whether the call that this thread is running has been cancelled.
bool CallIsCancelled();

// The actor takes no more calls. Once those that have started are done, its destructor runs and it
// ends, with no restart. FAILED_PRECONDITION outside an actor.
absl::Status ExitActor();

// Lets the actor's other calls run meanwhile. It ends early if the call is cancelled.
void Sleep(absl::Duration duration);

// For the calls of an actor with max_concurrency above 1 to wait for each other. They take turns on
// one thread, so it needs no mutex, and other threads must not use it.
class ConditionVariable {
 public:
  ConditionVariable();
  ~ConditionVariable();

  // Lets other calls run until `ready` holds, which is tested now and after each NotifyAll. Fails
  // with DEADLINE_EXCEEDED; with CANCELLED if the call is cancelled or the actor is exiting; and
  // with FAILED_PRECONDITION where no other call can run.
  absl::Status Wait(absl::FunctionRef<bool()> ready,
                    absl::Duration timeout = absl::InfiniteDuration());

  void NotifyAll();

 private:
  struct Waiters;

  std::unique_ptr<Waiters> waiters_;
};

}  // namespace covey::inline sdk
