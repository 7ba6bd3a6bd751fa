#include "tests/sim/sim_process.h"

#include <csignal>

#include "common/check.h"
#include "common/protocol.h"
#include "common/report.h"
#include "common/resources.h"

namespace covey::sim {
namespace {

constexpr uint64_t kBlobBytes = 1 << 20;

internal::Shape ShapeOf(const CallOptions& options) {
  ResourceMap amounts;
  amounts["CPU"] = options.cpus;
  amounts["GPU"] = options.gpus;
  if (!options.near.empty()) amounts[options.near] = 0.001;
  internal::Shape shape;
  *shape.mutable_amounts() = Resources::FromMap(amounts)->ToProto();
  if (options.group) {
    options.group->WriteTo(shape.mutable_in_group()->mutable_group());
    shape.mutable_in_group()->set_bundle(options.bundle);
  }
  return shape;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
Routine TakeState(SimProcess& actor, std::vector<Datum> inputs) {
  actor.state = inputs.back();
  co_return Datum();
}

std::string ResponseWith(int64_t number) {
  internal::HttpPiece piece;
  piece.set_status(200);
  piece.set_body(std::to_string(number));
  return piece.SerializeAsString();
}

}  // namespace

SimProcess::SimProcess(SimPrograms& programs, int node, const Body& main)
    : programs_(programs), node_(node), main_(main) {
  internal::FromProcess::Hello& hello = *Say().mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_pid(1);
  hello.mutable_job()->set_name("main");
  hello.mutable_job()->set_name_space("shared");
}

// References tell the process when they go.
SimProcess::~SimProcess() {
  may_go_on_ = nullptr;
  while (!routines_.empty()) routines_.pop_back();
  state = {};
}

// References and values.

ObjectId SimProcess::NewId() {
  return {NodeId{welcome_->node()}, welcome_->first_serial() + ++last_number_};
}

Ref SimProcess::Hold(ObjectId id, bool silently) {
  if (Ref known = held_[id].ref.lock()) return known;
  if (!silently) id.WriteTo(Say().add_holds());
  Ref ref(new ObjectId(id), [this](const ObjectId* gone) {
    held_.erase(*gone);
    gone->WriteTo(Say().add_releases());
    delete gone;
  });
  held_[id].ref = ref;
  return ref;
}

uint64_t SimProcess::Request(const std::function<void(internal::Request&)>& fill) {
  internal::Request& request = *Say().mutable_request();
  request.set_number(++last_number_);
  fill(request);
  return last_number_;
}

std::function<std::optional<internal::Value>()> SimProcess::Encode(Datum datum) {
  internal::Value value;
  for (const Ref& ref : datum.refs) ref->WriteTo(value.add_contained());
  uint64_t request = 0;
  if (datum.failure) {
    *value.mutable_failure() = *datum.failure;
  } else if (datum.large) {
    const BlobId blob = NewId();
    programs_.blobs[blob] = datum.number;
    blob.WriteTo(value.mutable_blob()->mutable_id());
    value.mutable_blob()->set_size(kBlobBytes);
    request = Request([&](internal::Request& r) { *r.mutable_allocate() = value.blob(); });
  } else {
    value.set_data(std::to_string(datum.number));
  }
  return [this, value, request, held = std::move(datum)]() -> std::optional<internal::Value> {
    if (request == 0) return value;
    const auto reply = replies_.extract(request);
    if (!reply) return std::nullopt;
    const internal::Failure& failure = reply.mapped().failure();
    return reply.mapped().has_failure() ? FailedValue(failure.kind(), failure.message()) : value;
  };
}

Datum SimProcess::Decode(const internal::Value& value) {
  if (value.has_failure()) return {.failure = value.failure()};
  Datum datum = {.large = value.has_blob()};
  datum.number = datum.large ? programs_.blobs.at(BlobId::Of(value.blob().id()))
                             : std::strtoll(value.data().c_str(), nullptr, 10);
  for (const internal::Id& id : value.contained()) datum.refs.push_back(Hold(ObjectId::Of(id)));
  return datum;
}

std::function<std::optional<Datum>()> SimProcess::Read(Ref ref) {
  if (!std::exchange(held_.at(*ref).wanted, true)) ref->WriteTo(Say().mutable_want()->add_ids());
  return [this, ref = std::move(ref), open = uint64_t{0}]() mutable -> std::optional<Datum> {
    const std::optional<internal::Value>& value = held_.at(*ref).value;
    if (!value) return std::nullopt;
    if (!value->has_blob()) return Decode(*value);
    if (open == 0) open = Request([&](internal::Request& r) { ref->WriteTo(r.mutable_open()); });
    const auto reply = replies_.extract(open);
    if (!reply) return std::nullopt;
    if (reply.mapped().has_failure()) return Datum{.failure = reply.mapped().failure()};
    const internal::Value& opened = reply.mapped().value();
    Datum datum = Decode(opened);
    if (opened.has_blob()) *Say().add_unpins() = opened.blob().id();
    return datum;
  };
}

// For bodies.

SimProcess::Part SimProcess::Do(Routine routine) {
  routines_.push_back(std::move(routine));
  return {*this};
}

Datum SimProcess::Part::await_resume() const {
  Datum result = std::move(process.routines_.back().handle().promise().result);
  process.routines_.pop_back();
  return result;
}

SimProcess::Step<Ref> SimProcess::Put(Datum datum) {
  return {*this, [this, encode = Encode(std::move(datum))]() -> std::optional<Ref> {
            const std::optional<internal::Value> value = encode();
            if (!value) return std::nullopt;
            const ObjectId id = NewId();
            internal::FromProcess::Put& put = *Say().mutable_put();
            id.WriteTo(put.mutable_id());
            *put.mutable_value() = *value;
            return Hold(id, true);
          }};
}

SimProcess::Step<Datum> SimProcess::Get(const Ref& ref) {
  auto read = Read(ref);
  if (main_ || held_.at(*ref).value) return {*this, std::move(read)};
  if (!is_actor_) GiveBack();
  const uint64_t wait = ++last_number_;
  internal::FromProcess::Block& block = *Say().mutable_block();
  block.set_wait(wait);
  ref->WriteTo(block.add_objects());
  block.set_needed(1);
  block.set_slots(1);
  return {*this, [this, wait, read = std::move(read)] {
            const auto failed = failed_waits_.extract(wait);
            std::optional<Datum> datum = failed ? Datum{.failure = failed.mapped()} : read();
            if (datum) Say().set_unblock(wait);
            return datum;
          }};
}

SimProcess::Step<bool> SimProcess::Until(std::function<bool()> condition) {
  return {*this, [condition = std::move(condition)] {
            return condition() ? std::optional(true) : std::nullopt;
          }};
}

SimProcess::Step<bool> SimProcess::Sleep(Duration duration) {
  wake_time_ = now_ + duration;
  return Until([this] { return now_ >= wake_time_ && (wake_time_ = kNever, true); });
}

SimProcess::Step<bool> SimProcess::Crash() {
  exit_.emplace().set_signal(SIGSEGV);
  return Until([] { return false; });
}

std::string SimProcess::Register(const Body& body) {
  programs_.bodies.push_back(body);
  return std::to_string(programs_.bodies.size() - 1);
}

Ref SimProcess::Submit(internal::Call call, const Body& body, const Datum& argument,
                       const std::vector<Ref>& dependencies) {
  const ObjectId id = NewId();
  id.WriteTo(call.mutable_id());
  call.set_name("f");
  if (body) call.set_options(Register(body));
  call.set_arguments(std::to_string(argument.number));
  for (const Ref& ref : argument.refs) ref->WriteTo(call.add_contained());
  for (const Ref& ref : dependencies) ref->WriteTo(call.add_dependencies()->mutable_id());
  call.set_returns(call.streaming() ? 2 : 1);
  // Only the chain is read, so the object that says that it is whole goes at once.
  const Ref whole = call.streaming() ? Hold(NewId(), true) : nullptr;
  *Say().mutable_submit() = std::move(call);
  Ref result = Hold(id, true);
  held_.at(id).wanted = true;
  return result;
}

internal::Call SimProcess::TaskCall(const CallOptions& options) {
  internal::FromProcess::Define& define = *Say().mutable_define();
  define.set_number(++last_number_);
  *define.mutable_profile()->mutable_shape() = ShapeOf(options);
  internal::Call call;
  call.set_profile(define.number());
  call.set_max_retries(options.retries);
  return call;
}

Ref SimProcess::Task(const Body& body, const CallOptions& options, const Datum& argument,
                     const std::vector<Ref>& dependencies) {
  return Submit(TaskCall(options), body, argument, dependencies);
}

Ref SimProcess::Stream(const Ref& actor, const Body& body, const CallOptions& options) {
  internal::Call call = actor ? internal::Call() : TaskCall(options);
  if (actor) actor->WriteTo(call.mutable_actor());
  call.set_streaming(true);
  return Submit(std::move(call), body, {}, {});
}

SimProcess::Step<bool> SimProcess::Yield(Datum item) {
  return Until([this, encode = Encode(std::move(item))] {
    const std::optional<internal::Value> value = encode();
    if (!value) return false;
    internal::Yield& yield = *Say().mutable_yield();
    *yield.mutable_call() = running_;
    *yield.mutable_item() = *value;
    return true;
  });
}

Ref SimProcess::Call(const Ref& actor, const Body& body, const Datum& argument,
                     const std::vector<Ref>& dependencies) {
  internal::Call call;
  actor->WriteTo(call.mutable_actor());
  return Submit(std::move(call), body, argument, dependencies);
}

SimProcess::Step<internal::ControlReply> SimProcess::Control(const internal::Control& control) {
  const uint64_t request = Request([&](internal::Request& r) { *r.mutable_control() = control; });
  return {*this, [=, this] {
            const auto reply = replies_.extract(request);
            return reply ? std::optional(reply.mapped().control()) : std::nullopt;
          }};
}

SimProcess::Step<Ref> SimProcess::AskForActor(const internal::Control& control,
                                              const Ref& otherwise) {
  return {*this, [=, this, poll = Control(control).poll]() -> std::optional<Ref> {
            const std::optional<internal::ControlReply> reply = poll();
            if (!reply) return std::nullopt;
            return reply->has_actor() ? Hold(ObjectId::Of(reply->actor().id())) : otherwise;
          }};
}

SimProcess::Step<Ref> SimProcess::Actor(const CallOptions& options) {
  const Ref actor = Hold(NewId());
  internal::Control control;
  control.mutable_create_actor()->set_get_if_exists(true);
  internal::ActorSpec& spec = *control.mutable_create_actor()->mutable_spec();
  internal::Call& constructor = *spec.mutable_constructor();
  actor->WriteTo(constructor.mutable_id());
  constructor.set_name("Actor");
  constructor.set_returns(1);
  if (options.first_state) {
    constructor.set_options(Register(TakeState));
    options.first_state->WriteTo(constructor.add_dependencies()->mutable_id());
  }
  *spec.mutable_shape() = ShapeOf(options);
  spec.set_name(options.name);
  spec.set_detached(options.detached);
  spec.set_max_restarts(options.retries);
  spec.set_max_concurrency(1);
  return AskForActor(control, actor);
}

SimProcess::Step<Ref> SimProcess::Find(const std::string& name) {
  internal::Control control;
  control.mutable_find_actor()->set_name(name);
  return AskForActor(control, nullptr);
}

SimProcess::Step<bool> SimProcess::Kill(const Ref& actor, bool may_restart) {
  internal::Control control;
  actor->WriteTo(control.mutable_kill_actor()->mutable_actor());
  control.mutable_kill_actor()->set_may_restart(may_restart);
  return Until([poll = Control(control).poll] { return poll().has_value(); });
}

SimProcess::Step<Ref> SimProcess::Group(internal::GroupSpec spec) {
  const Ref group = Hold(NewId());
  group->WriteTo(spec.mutable_id());
  internal::Control control;
  *control.mutable_create_group() = std::move(spec);
  return {*this, [=, poll = Control(control).poll] {
            return poll() ? std::optional(group) : std::nullopt;
          }};
}

void SimProcess::Cancel(const Ref& ref, bool force) {
  internal::Cancel& cancel = *Say().mutable_cancel();
  ref->WriteTo(cancel.mutable_object());
  cancel.set_force(force);
}

SimProcess::Step<internal::ExperimentAnswer> SimProcess::Tune(internal::ExperimentCall call,
                                                              const Body& body) {
  internal::Call& function = *call.mutable_program()->mutable_call();
  function.set_name("train");
  function.set_options(Register(body));
  const uint64_t request = Request([&](internal::Request& r) { *r.mutable_experiment() = call; });
  return {*this, [=, this] {
            const auto reply = replies_.extract(request);
            return reply ? std::optional(reply.mapped().experiment()) : std::nullopt;
          }};
}

void SimProcess::SetConstructor(internal::DeploymentSpec& deployment, double cpus,
                                const Body& constructor, const Ref& input) {
  internal::ActorSpec& actor = *deployment.mutable_actor();
  actor.mutable_constructor()->set_options(Register(constructor));
  actor.mutable_constructor()->set_returns(1);
  if (input) input->WriteTo(actor.mutable_constructor()->add_dependencies()->mutable_id());
  *actor.mutable_shape() = ShapeOf({.cpus = cpus});
}

SimProcess::Step<Datum> SimProcess::Serve(internal::ServeRequest request) {
  const Ref done = Hold(NewId());
  done->WriteTo(request.mutable_done());
  const uint64_t number =
      Request([&](internal::Request& r) { *r.mutable_control()->mutable_serve() = request; });
  std::function<std::optional<Datum>()> read;
  return {*this, [=, this]() mutable -> std::optional<Datum> {
            if (const auto reply = replies_.extract(number)) {
              if (reply.mapped().has_failure()) return Datum{.failure = reply.mapped().failure()};
              read = Read(done);
            }
            return read ? read() : std::nullopt;
          }};
}

Ref SimProcess::Ask(const std::string& deployment, int64_t argument) {
  internal::Call call;
  call.set_deployment(deployment);
  return Submit(std::move(call), nullptr, {argument}, {});
}

SimProcess::Step<bool> SimProcess::Report(double y, const std::string& checkpoint) {
  v1::Report report;
  report.set_number(++reports_);
  report.set_step(brief_.step() + reports_);
  report.set_json("{}");
  v1::Metric& metric = *report.add_metrics();
  metric.set_name("y");
  metric.set_value(y);
  report.set_waits(MustWait(brief_.directive(), report));
  if (!report.waits() && checkpoint.empty()) {
    *Say().mutable_report() = report;
    return {*this, [this] { return std::optional(!brief_.directive().stop()); }};
  }
  const uint64_t request = Request([&](internal::Request& r) {
    *r.mutable_report()->mutable_report() = report;
    r.mutable_report()->set_checkpoint(checkpoint);
  });
  return {*this, [=, this]() -> std::optional<bool> {
            const auto reply = replies_.extract(request);
            if (!reply) return std::nullopt;
            COVEY_CHECK(!reply.mapped().has_failure());
            if (reply.mapped().has_directive() && !brief_.directive().stop()) {
              *brief_.mutable_directive() = reply.mapped().directive();
            }
            return !brief_.directive().stop();
          }};
}

// Running.

void SimProcess::GiveBack() {
  if (calls_.empty()) return;
  internal::FromProcess::Ids& ids = *Say().mutable_give_back();
  for (const internal::Call& call : std::exchange(calls_, {})) *ids.add_ids() = call.id();
}

void SimProcess::Act(internal::ToProcess& message) {
  if (message.has_welcome()) {
    welcome_ = message.welcome();
    if (main_) routines_.push_back(main_(*this, {Datum()}));
  }
  is_actor_ |= message.assignment().has_actor();
  if (message.has_assignment()) restarts_ = message.assignment().restarts();
  is_replica_ |= message.assignment().has_replica();
  if (message.assignment().has_trial()) {
    brief_ = message.assignment().trial();
    reports_ = 0;
  }
  if (brief_.id() > 0 && !message.cancels().empty()) brief_.mutable_directive()->set_stop(true);
  calls_.insert(calls_.end(), message.calls().begin(), message.calls().end());
  for (const internal::ToProcess::Ready& ready : message.ready()) {
    const auto held = held_.find(ObjectId::Of(ready.id()));
    if (held != held_.end()) held->second.value = ready.value();
  }
  for (const internal::Reply& reply : message.replies()) replies_[reply.number()] = reply;
  for (const internal::Cancel& cancel : message.cancels()) {
    const auto is_it = [&](const internal::Call& call) {
      return ObjectId::Of(call.id()) == ObjectId::Of(cancel.object());
    };
    if (std::erase_if(calls_, is_it) == 0) continue;
    internal::Finish& finish = *Say().mutable_finish();
    *finish.mutable_call() = cancel.object();
    *finish.add_results() = FailedValue(internal::Failure::CANCELLED, "cancelled");
  }
  if (message.recall() && (is_replica_ ? handler != nullptr : !is_actor_)) GiveBack();
  Answer(message.replica());
  for (const auto& failed : message.failed_waits()) failed_waits_[failed.wait()] = failed.failure();
  quitting_ |= message.quit();
  if (message.has_ended()) exit_.emplace().set_status(1);
}

void SimProcess::Answer(const internal::ToReplica& message) {
  if (message.probe()) Say().mutable_replica()->mutable_vitals();
  if (message.check()) Say().mutable_replica()->set_checked(sickness);
  if (message.has_reconfigure()) Say().mutable_replica()->set_reconfigured("");
}

Routine SimProcess::Execute(internal::Call call) {
  const bool is_request = handler != nullptr;
  if (is_request) *Say().mutable_replica()->mutable_started() = call.id();
  const Instant start = now_;
  running_ = call.id();
  internal::Value own;
  own.set_data(call.arguments());
  *own.mutable_contained() = call.contained();
  std::vector<Datum> inputs = {Decode(own)};
  Datum result;
  for (const internal::Call::Dependency& input : call.dependencies()) {
    if (input.has_value() && !input.value().has_blob()) {
      inputs.push_back(Decode(input.value()));
    } else {
      Step<Datum> read = {*this, Read(Hold(ObjectId::Of(input.id())))};
      inputs.push_back(co_await read);
    }
    if (inputs.back().failure) result = inputs.back();
  }
  if (!result.failure && (is_request || !call.options().empty())) {
    const Body& body = is_request ? handler : programs_.bodies.at(std::stoi(call.options()));
    const Part part = Do(body(*this, std::move(inputs)));
    result = co_await part;
  }
  internal::Value value;
  if (call.has_http() && !result.failure) {
    value.set_data(ResponseWith(result.number));
  } else {
    Step<internal::Value> encode = {*this, Encode(std::move(result))};
    value = co_await encode;
  }
  internal::Finish& finish = *Say().mutable_finish();
  *finish.mutable_call() = call.id();
  if (!call.streaming() || value.has_failure()) *finish.add_results() = value;
  finish.set_micros(std::chrono::ceil<std::chrono::microseconds>(now_ - start).count());
  co_return Datum();
}

// False if it has to wait.
bool SimProcess::Advance() {
  if (routines_.empty()) {
    if (quitting_) exit_.emplace();
    if (quitting_ || calls_.empty()) return false;
    routines_.push_back(Execute(std::move(calls_.front())));
    calls_.pop_front();
  }
  if (may_go_on_ && !may_go_on_()) return false;
  may_go_on_ = nullptr;
  const auto last = routines_.rbegin();
  (last->handle().done() ? std::next(last) : last)->handle().resume();
  if (routines_.front().handle().done()) {
    routines_.clear();
    if (main_) exit_.emplace();
  }
  return true;
}

std::vector<internal::FromProcess> SimProcess::Run(Instant now) {
  now_ = now;
  for (; !inbox_.empty(); inbox_.pop_front()) Act(inbox_.front());
  while (!exit_ && Advance()) continue;
  return std::exchange(said_, {});
}

}  // namespace covey::sim
