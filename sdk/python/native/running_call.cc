#include "sdk/python/native/running_call.h"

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

std::optional<RunningCall> NextCall() {
  const auto client = CurrentClient();
  std::optional<client::Incoming> incoming =
      Unlocking([&] { return client->NextCall(Patiently()); });
  if (!incoming) return std::nullopt;
  return RunningCall(*std::move(incoming));
}

void SignalOnCancel(int signal) {
  NoteCancellations([thread = pthread_self(), signal] {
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

RunningCall::RunningCall(client::Incoming incoming) : call_(std::move(incoming.call)) {
  Session& session = *CurrentSession();
  session.assignment = std::move(incoming.assignment);
  session.reporter = std::move(incoming.reporter);
  if (incoming.replica != nullptr) session.replica = incoming.replica;
}

bool RunningCall::MustFetch() const {
  return std::ranges::any_of(call_.dependencies(), [](const internal::Call::Dependency& input) {
    return !input.has_value() || input.value().has_blob();
  });
}

// What was fetched is let go once it has been used.
std::vector<client::Contents> RunningCall::Inputs() {
  if (fetched_) return *std::exchange(fetched_, std::nullopt);
  const auto client = CurrentClient();
  return Take(MustFetch() ? Unlocking([&] { return client->ReadInputs(call_, Patiently()); })
                          : client->ReadInputs(call_, {}));
}

py::tuple RunningCall::Arguments() {
  const std::vector<client::Contents> inputs = Inputs();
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

void RunningCall::Finish(py::handle value) {
  const Encoded result(value, Py_None);
  Send({&result.payload(), 1}, result.is_large());
}

void RunningCall::FinishWithAll(const py::list& values) {
  std::deque<Encoded> results;
  std::vector<client::Payload> payloads;
  for (const py::handle value : values) {
    payloads.push_back(results.emplace_back(value, Py_None).payload());
  }
  // Many small results may need room too.
  Send(payloads, results.size() > 1 || std::ranges::any_of(results, &Encoded::is_large));
}

void RunningCall::Yield(py::handle value) const {
  const Encoded item(value, Py_None);
  const auto client = CurrentClient();
  Check(Writing(item.is_large(), [&] { return client->Yield(id(), item.payload()); }));
}

void RunningCall::Fail(const std::string& kind_name, const py::bytes& message, py::handle details,
                       bool retry) {
  if (is_finished_) return;
  internal::Failure::Kind kind = internal::Failure::SYSTEM;
  internal::Failure::Kind_Parse(kind_name, &kind);
  const internal::Value value = FailedValue(kind, std::string(message));
  const Encoded exception(details, Py_None);
  const auto client = CurrentClient();
  {
    const Unlocked unlocked;
    client->Fail(id(), value.failure(), details.is_none() ? client::Payload() : exception.payload(),
                 retry);
  }
  MarkFinished();
}

void RunningCall::Send(absl::Span<const client::Payload> results, bool is_large) {
  const auto client = CurrentClient();
  {
    std::optional<Unlocked> unlocked;
    if (is_large) unlocked.emplace();
    client->Finish(id(), results);
  }
  MarkFinished();
}

// Whatever the call has started may keep this object for good.
void RunningCall::MarkFinished() {
  is_finished_ = true;
  fetched_.reset();
  cancellations().Remove(id());
}

void NoteCancellations(std::function<void()> tell) {
  CurrentClient()->OnCancel([tell = std::move(tell)](ObjectId call) {
    cancellations().Add(call);
    tell();
  });
}

void BindRunningCalls(py::module_& module) {
  py::class_<RunningCall> call(module, "Call", py::module_local());
  call.def("id", [](const RunningCall& self) { return self.id().Hex(); })
      .def("name", [](const RunningCall& self) { return self.call().name(); })
      .def("code",
           [](const RunningCall& self) { return ToBytes(ObjectId::Of(self.call().code())); })
      .def("options", [](const RunningCall& self) { return py::bytes(self.call().options()); })
      .def("is_cancelled", [](const RunningCall& self) { return cancellations().Has(self.id()); })
      .def("is_finished", &RunningCall::is_finished)
      .def("must_fetch", &RunningCall::MustFetch)
      .def("fetch", &RunningCall::Fetch)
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
  BindPoller(module);
  BindReplica(module, call);
}

}  // namespace covey::python
