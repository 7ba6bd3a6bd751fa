#pragma once

#include <coroutine>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/object_id.h"
#include "covey/internal/session.pb.h"

namespace covey::sim {

class SimProcess;

// A process's hold on an object. Good in that process only.
using Ref = std::shared_ptr<const ObjectId>;

// What the programs in these tests pass around.
struct Datum {
  int64_t number = 0;
  std::vector<Ref> refs;

  // It goes through the store.
  bool large = false;

  std::optional<internal::Failure> failure;
};

// What a driver, a task or a method does.
class Routine {
 public:
  struct promise_type {
    Datum result;

    Routine get_return_object() { return Routine(Handle::from_promise(*this)); }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    void return_value(Datum value) { result = std::move(value); }
    static void unhandled_exception() { std::terminate(); }
  };
  using Handle = std::coroutine_handle<promise_type>;

  Routine(Routine&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Routine() {
    if (handle_) handle_.destroy();
  }

  Handle handle() const { return handle_; }

 private:
  explicit Routine(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// It gets the call's own argument, and then the values of its dependencies.
using Body = std::function<Routine(SimProcess&, std::vector<Datum>)>;

struct CallOptions {
  double cpus = 1;
  double gpus = 0;

  // A custom resource, of which it needs a little.
  std::string near;

  // Or restarts. -1 for no limit.
  int retries = 0;

  // A placement group, and one of its bundles or -1.
  Ref group;
  int bundle = -1;

  // For an actor. One that has the name already is taken in its place.
  std::string name;
  bool detached = false;

  // For an actor: its constructor makes the value its state.
  Ref first_state;
};

// What the processes of a cluster share.
struct SimPrograms {
  // A call's name is its body's index.
  std::deque<Body> bodies;

  // Blobs never change, so their contents need not move with them.
  std::map<BlobId, int64_t> blobs;
};

// A user process as its worker sees it: it speaks the real protocol, and runs coroutines.
class SimProcess {
 public:
  // For co_await.
  template <typename Result>
  struct Step {
    SimProcess& process;
    std::function<std::optional<Result>()> poll;
    std::optional<Result> result;

    bool await_ready() { return (result = poll()).has_value(); }
    void await_suspend(std::coroutine_handle<> /*caller*/) {
      process.may_go_on_ = [this] { return await_ready(); };
    }
    Result await_resume() { return *std::move(result); }
  };

  // A driver has a `main`.
  SimProcess(SimPrograms& programs, int node, const Body& main);
  ~SimProcess();

  // For co_await: runs a part of a body, and gives its result.
  struct Part {
    SimProcess& process;

    static bool await_ready() { return false; }
    static void await_suspend(std::coroutine_handle<> /*caller*/) {}
    Datum await_resume() const;
  };
  Part Do(Routine routine);

  // For bodies. Within a co_await, GCC 12 destroys an aggregate that is written with braces twice.
  Ref Task(const Body& body, const CallOptions& options = CallOptions(),
           const Datum& argument = Datum(),
           const std::vector<Ref>& dependencies = std::vector<Ref>());
  Ref Call(const Ref& actor, const Body& body, const Datum& argument = Datum(),
           const std::vector<Ref>& dependencies = std::vector<Ref>());
  Step<Ref> Actor(const CallOptions& options);
  Step<bool> Kill(const Ref& actor, bool may_restart = false);

  // Null if no actor has the name.
  Step<Ref> Find(const std::string& name);

  // A generator: a call to `actor`, or with null a task. The stream's value has an item and the
  // rest of the stream as its references, and none at its end.
  Ref Stream(const Ref& actor, const Body& body, const CallOptions& options);
  Step<bool> Yield(Datum item);

  // The group has a value once it is placed.
  Step<Ref> Group(internal::GroupSpec spec);
  Step<internal::ControlReply> Control(const internal::Control& control);

  Step<Ref> Put(Datum datum);
  Step<Datum> Get(const Ref& ref);
  Step<bool> Sleep(Duration duration);
  Step<bool> Until(std::function<bool()> condition);
  Step<bool> Crash();
  void Cancel(const Ref& ref, bool force);

  // For a driver: submits or resumes an experiment whose trials run `body`.
  Step<internal::ExperimentAnswer> Tune(internal::ExperimentCall call, const Body& body);

  // Each deployment's replicas are made by `constructor`, which gets `input` and sets `handler`.
  void SetConstructor(internal::DeploymentSpec& deployment, double cpus, const Body& constructor,
                      const Ref& input = nullptr);

  // Waits until the request has been done, or has failed.
  Step<Datum> Serve(internal::ServeRequest request);

  // A request to "APPLICATION/NAME".
  Ref Ask(const std::string& deployment, int64_t argument);

  // For a trial: reports y, and saves a checkpoint at that path unless it is empty. False if the
  // trial is to stop.
  Step<bool> Report(double y, const std::string& checkpoint);
  const internal::TrialBrief& brief() const { return brief_; }

  int node() const { return node_; }
  JobId job() const { return JobId{welcome_->job().id()}; }

  // How often the actor has been started before.
  int64_t restarts() const { return restarts_; }

  // An actor's state.
  Datum state;

  // A replica's answer to each request, and why its health check fails, if it does.
  Body handler;
  std::string sickness;

  // For its worker's shell. Run goes on until it must wait, and returns what it has said.
  void Receive(const internal::ToProcess& message) { inbox_.push_back(message); }
  std::vector<internal::FromProcess> Run(Instant now);
  Instant wake_time() const { return wake_time_; }

  // How it has ended.
  const std::optional<internal::Exit>& exit() const { return exit_; }

 private:
  struct Held {
    std::weak_ptr<const ObjectId> ref;
    std::optional<internal::Value> value;
    bool wanted = false;
  };

  Ref Hold(ObjectId id, bool silently = false);
  ObjectId NewId();
  internal::FromProcess& Say() { return said_.emplace_back(); }
  uint64_t Request(const std::function<void(internal::Request&)>& fill);
  Step<Ref> AskForActor(const internal::Control& control, const Ref& otherwise);
  internal::Call TaskCall(const CallOptions& options);
  std::function<std::optional<internal::Value>()> Encode(Datum datum);
  Datum Decode(const internal::Value& value);
  std::function<std::optional<Datum>()> Read(Ref ref);
  Ref Submit(internal::Call call, const Body& body, const Datum& argument,
             const std::vector<Ref>& dependencies);
  void Act(internal::ToProcess& message);
  void Answer(const internal::ToReplica& message);
  void GiveBack();
  std::string Register(const Body& body);
  Routine Execute(internal::Call call);
  bool Advance();

  SimPrograms& programs_;
  const int node_;
  Instant now_;
  Instant wake_time_ = kNever;
  std::deque<internal::ToProcess> inbox_;
  std::vector<internal::FromProcess> said_;
  std::optional<internal::ToProcess::Welcome> welcome_;
  uint64_t last_number_ = 0;
  std::map<ObjectId, Held> held_;
  std::map<uint64_t, internal::Reply> replies_;
  std::map<uint64_t, internal::Failure> failed_waits_;
  std::deque<internal::Call> calls_;
  internal::Id running_;
  int64_t restarts_ = 0;
  bool is_actor_ = false;
  bool is_replica_ = false;
  bool quitting_ = false;

  // Its directive is the latest.
  internal::TrialBrief brief_;
  int64_t reports_ = 0;

  std::optional<internal::Exit> exit_;

  const Body main_;

  // The last one runs, and each of the others waits for the end of the next.
  std::list<Routine> routines_;
  std::function<bool()> may_go_on_;
};

}  // namespace covey::sim
