// The part of SimProcess that bodies call: what a program does through an SDK.

#include <csignal>

#include "common/check.h"
#include "common/report.h"
#include "common/resources.h"
#include "tests/sim/sim_process.h"

namespace covey::sim {
namespace {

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

}  // namespace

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

}  // namespace covey::sim
