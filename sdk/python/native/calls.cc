// Submitting calls, and running them.
//
// A call's arguments are one value: the tuple of them or, if any has a name or is a reference,
// [args, kwargs, places]. Each place is (position or name, index of the dependency that goes
// there).

#include <pthread.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <mutex>

#include <absl/container/flat_hash_set.h>

#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

// Adds the references among the arguments to `call`, and returns the value that stands for them.
py::object PackArguments(const py::tuple& args, const py::dict& kwargs, internal::Call& call) {
  if (kwargs.empty() && std::none_of(args.begin(), args.end(), IsObjectRef)) return args;
  py::list places;
  absl::flat_hash_map<ObjectId, int> indexes;
  const auto pack = [&](py::handle place, py::handle argument) -> py::handle {
    if (!IsObjectRef(argument)) return argument;
    const auto [entry, is_new] = indexes.try_emplace(RefOf(argument).id(), indexes.size());
    if (is_new) entry->first.WriteTo(call.add_dependencies()->mutable_id());
    places.append(py::make_tuple(place, entry->second));
    return Py_None;
  };
  py::list positional;
  py::dict named;
  for (const py::handle argument : args) {
    positional.append(pack(py::int_(positional.size()), argument));
  }
  for (const auto& [name, argument] : kwargs) named[name] = pack(name, argument);
  return py::list(py::make_tuple(positional, named, places));
}

// All that the calls to one function or method have in common.
class CallTemplate {
 public:
  CallTemplate(const std::string& name, py::object signature, py::handle code, py::handle actor,
               uint32_t profile, uint32_t returns, bool streaming, int32_t max_retries,
               const py::bytes& options, py::object wrap)
      : signature_(std::move(signature)),
        fewest_(signature_.attr("fewest").cast<size_t>()),
        most_(signature_.attr("most").cast<size_t>()),
        held_(py::reinterpret_borrow<py::object>(actor.is_none() ? code : actor)),
        wrap_(std::move(wrap)) {
    RefOf(held_).id().WriteTo(actor.is_none() ? call_.mutable_code() : call_.mutable_actor());
    call_.set_name(name);
    call_.set_profile(profile);
    call_.set_returns(returns);
    call_.set_streaming(streaming);
    call_.set_max_retries(max_retries);
    call_.set_options(std::string(options));
  }

  py::object Submit(const py::tuple& args, const py::dict& kwargs) const {
    internal::Call call;
    const Encoded arguments = Prepare(args, kwargs, call);
    const auto client = CurrentClient();
    std::vector<client::Ref> refs = Take(
        Writing(arguments.is_large(), [&] { return client->Submit(call, arguments.payload()); }));
    if (wrap_.is_none()) return NewObjectRef(std::move(refs.front()), call.has_actor());
    py::list results;
    for (client::Ref& ref : refs) results.append(NewObjectRef(std::move(ref), call.has_actor()));
    return wrap_(results);
  }

  py::tuple CreateActor(const py::tuple& args, const py::dict& kwargs,
                        const py::bytes& plan) const {
    internal::Control::CreateActor request;
    request.ParseFromString(plan);
    const Encoded arguments = Prepare(args, kwargs, *request.mutable_spec()->mutable_constructor());
    const auto client = CurrentClient();
    client::Client::Answer answer = Take(Unlocking(
        [&] { return client->CreateActor(std::move(request), arguments.payload(), Patiently()); }));
    return py::make_tuple(NewObjectRef(std::move(answer.actor)),
                          py::bytes(answer.reply.actor().handle()));
  }

 private:
  Encoded Prepare(const py::tuple& args, const py::dict& kwargs, internal::Call& call) const {
    RefOf(held_);
    if (!kwargs.empty() || args.size() < fewest_ || args.size() > most_) {
      signature_.attr("check")(args, kwargs);
    }
    call = call_;
    return {PackArguments(args, kwargs, call), signature_};
  }

  internal::Call call_;
  py::object signature_;

  // Any number of unnamed arguments in this range is right, and needs no closer look.
  size_t fewest_;
  size_t most_;

  // The code, or the actor.
  py::object held_;
  py::object wrap_;
};

// The running calls that have been cancelled. The client's threads add to it.
class Cancellations {
 public:
  void Add(ObjectId call) {
    const std::lock_guard lock(mutex_);
    calls_.insert(call);
  }

  void Remove(ObjectId call) {
    const std::lock_guard lock(mutex_);
    calls_.erase(call);
  }

  bool Has(ObjectId call) {
    const std::lock_guard lock(mutex_);
    return calls_.contains(call);
  }

 private:
  std::mutex mutex_;
  absl::flat_hash_set<ObjectId> calls_;
};

Cancellations& cancellations() {
  static auto* const all = new Cancellations;
  return *all;
}

class RunningCall {
 public:
  explicit RunningCall(internal::Call call) : call_(std::move(call)) {}

  const internal::Call& call() const { return call_; }
  ObjectId id() const { return ObjectId::Of(call_.id()); }

  py::tuple Arguments() const {
    const auto client = CurrentClient();
    const bool may_wait =
        std::ranges::any_of(call_.dependencies(), [](const internal::Call::Dependency& dependency) {
          return !dependency.has_value() || dependency.value().has_blob();
        });
    const std::vector<client::Contents> inputs =
        Take(may_wait ? Unlocking([&] { return client->ReadInputs(call_, Patiently()); })
                      : client->ReadInputs(call_, {}));
    const py::object packed = Decode(inputs.front());
    if (py::isinstance<py::tuple>(packed)) return py::make_tuple(packed, py::dict());
    const py::list parts = packed;
    const py::object args = parts[0];
    const py::object kwargs = parts[1];
    for (const py::handle entry : parts[2]) {
      const auto [place, index] = entry.cast<std::pair<py::object, size_t>>();
      (py::isinstance<py::str>(place) ? kwargs : args)[place] = Decode(inputs.at(1 + index));
    }
    return py::make_tuple(args, kwargs);
  }

  void Finish(py::handle value) const {
    const Encoded result(value, Py_None);
    Send({&result.payload(), 1}, result.is_large());
  }

  void FinishWithAll(const py::list& values) const {
    std::deque<Encoded> results;
    std::vector<client::Payload> payloads;
    for (const py::handle value : values) {
      payloads.push_back(results.emplace_back(value, Py_None).payload());
    }
    // Many small results may need room too.
    Send(payloads, results.size() > 1 || std::ranges::any_of(results, &Encoded::is_large));
  }

  // For a constructor.
  void FinishEmpty() const { Send({client::Payload()}, false); }

  void Yield(py::handle value) const {
    const Encoded item(value, Py_None);
    const auto client = CurrentClient();
    Check(Writing(item.is_large(), [&] { return client->Yield(id(), item.payload()); }));
  }

  void Fail(const std::string& kind_name, const py::bytes& message, py::handle details,
            bool retry) const {
    internal::Failure::Kind kind = internal::Failure::SYSTEM;
    internal::Failure::Kind_Parse(kind_name, &kind);
    const internal::Value value = FailedValue(kind, std::string(message));
    const Encoded exception(details, Py_None);
    const auto client = CurrentClient();
    const Unlocked unlocked;
    client->Fail(id(), value.failure(), details.is_none() ? client::Payload() : exception.payload(),
                 retry);
    cancellations().Remove(id());
  }

 private:
  void Send(absl::Span<const client::Payload> results, bool is_large) const {
    const auto client = CurrentClient();
    std::optional<Unlocked> unlocked;
    if (is_large) unlocked.emplace();
    client->Finish(id(), results);
    cancellations().Remove(id());
  }

  internal::Call call_;
};

std::optional<RunningCall> NextCall() {
  const auto client = CurrentClient();
  std::optional<client::Incoming> incoming =
      Unlocking([&] { return client->NextCall(Patiently()); });
  if (!incoming) return std::nullopt;
  CurrentSession()->assignment = std::move(incoming->assignment);
  CurrentSession()->reporter = std::move(incoming->reporter);
  return RunningCall(std::move(incoming->call));
}

void SignalOnCancel(int signal) {
  CurrentClient()->OnCancel([thread = pthread_self(), signal](ObjectId call) {
    cancellations().Add(call);
    if (signal != 0) pthread_kill(thread, signal);
  });
}

// A wait on the loop's thread stops all of the actor's calls, and one on any other stops none.
void RunCallsOnThisThread(py::object current_call, uint32_t slots) {
  Session* session = CurrentSession();
  session->before_use = [session, variable = current_call.release(), slots, loop = pthread_self()] {
    PyObject* found = nullptr;
    PyContextVar_Get(variable.ptr(), Py_None, &found);
    const py::object call = Steal(found);
    const bool on_loop = pthread_equal(loop, pthread_self()) != 0;
    if (call.is_none() && !on_loop) return;
    session->client->SetCurrentCall(call.is_none() ? ObjectId() : call.cast<RunningCall&>().id(),
                                    on_loop ? slots : 0);
  };
}

}  // namespace

void BindCalls(py::module_& module) {
  py::class_<CallTemplate>(module, "CallTemplate", py::module_local())
      .def(py::init<const std::string&, py::object, py::handle, py::handle, uint32_t, uint32_t,
                    bool, int32_t, const py::bytes&, py::object>(),
           py::arg("name"), py::arg("signature"), py::arg("code") = py::none(),
           py::arg("actor") = py::none(), py::arg("profile") = 0, py::arg("returns") = 1,
           py::arg("streaming") = false, py::arg("max_retries") = 0,
           py::arg("options") = py::bytes(), py::arg("wrap") = py::none())
      .def("submit", &CallTemplate::Submit)
      .def("create_actor", &CallTemplate::CreateActor);

  py::class_<RunningCall>(module, "Call", py::module_local())
      .def("id", [](const RunningCall& self) { return self.id().Hex(); })
      .def("name", [](const RunningCall& self) { return self.call().name(); })
      .def("code",
           [](const RunningCall& self) { return ToBytes(ObjectId::Of(self.call().code())); })
      .def("options", [](const RunningCall& self) { return py::bytes(self.call().options()); })
      .def("is_cancelled", [](const RunningCall& self) { return cancellations().Has(self.id()); })
      .def("arguments", &RunningCall::Arguments)
      .def("finish", &RunningCall::Finish)
      .def("finish_with_all", &RunningCall::FinishWithAll)
      .def("finish_empty", &RunningCall::FinishEmpty)
      .def("send_item", &RunningCall::Yield)
      .def("fail", &RunningCall::Fail);

  module.def("next_call", NextCall);
  module.def("signal_on_cancel", SignalOnCancel);
  module.def("run_calls_on_this_thread", RunCallsOnThisThread);
  module.def("leave", [] { CurrentClient()->Leave(); });
}

}  // namespace covey::python
