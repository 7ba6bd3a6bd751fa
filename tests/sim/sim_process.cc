#include "tests/sim/sim_process.h"

#include "common/protocol.h"

namespace covey::sim {
namespace {

constexpr uint64_t kBlobBytes = 1 << 20;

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
