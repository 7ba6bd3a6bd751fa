// The module's entry point, and the life of its session.

#include <pybind11/stl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "common/home.h"
#include "common/process.h"
#include "common/secrets.h"
#include "common/text.h"
#include "sdk/cpp/client/output.h"
#include "sdk/cpp/client/template_process.h"
#include "sdk/python/native/bridge.h"

namespace covey::python {
namespace {

constexpr double kLongestTimeoutSeconds = 1e9;

// Not destroyed at exit, when other threads may still use it.
Session* open_session = nullptr;
uint32_t sessions_started = 0;
Hooks installed_hooks;

void Relock(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Python is ending this thread with pthread_exit, which unwinds the stack.
    for (;;) pause();
  }
}

bool SignalHandlerRaised() {
  Relock(PyGILState_GetThisThreadState());
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  return raised;
}

void Begin(std::shared_ptr<client::Client> client) {
  open_session = new Session{.client = std::move(client), .number = ++sessions_started};
}

void Join(const std::string& address, const py::dict& resources, int64_t store_bytes,
          const std::string& program, const py::bytes& name, const std::string& name_space,
          bool wants_output, std::optional<int64_t> placement_timeout_ms) {
  const client::ClusterChoice choice = {.address = address,
                                        .resources = ToResourceMap(resources),
                                        .store_bytes = store_bytes,
                                        .program = program};
  internal::Job job;
  job.set_name(ToUtf8(std::string(name)));
  job.set_pid(getpid());
  job.set_name_space(name_space);
  job.set_wants_output(wants_output);
  if (placement_timeout_ms) job.set_placement_timeout_ms(*placement_timeout_ms);
  auto client = Unlocking([&] { return client::Client::Join(choice, job, Patiently()); });
  if (absl::IsUnavailable(client.status())) Raise("NO_CLUSTER", client.status().message());
  Begin(Take(std::move(client)));
}

// The template runs no more Python, so it stays ready for a fork from one to the next. Running its
// handlers each time would have it copy every page that they touch.
py::bytes ServeAsTemplate() {
  PyOS_BeforeFork();
  Fd socket = client::ServeAsTemplate(fork);
  PyOS_AfterFork_Child();
  Begin(Take(client::Client::Adopt(std::move(socket))));
  return std::string(EnvironmentVariable("CUDA_VISIBLE_DEVICES"));
}

void Close() {
  const std::unique_ptr<Session> ending(std::exchange(open_session, nullptr));
  if (ending == nullptr) return;
  const Unlocked unlocked;
  ending->client->Close();
}

py::dict Describe() {
  const auto client = CurrentClient();
  const client::ClusterAccess* access = client->access();
  py::dict facts;
  facts["node"] = Hex(client->welcome().node());
  facts["job"] = Hex(client->welcome().job().id());
  facts["namespace"] = client->welcome().job().name_space();
  facts["address"] = access == nullptr ? "" : access->address();
  facts["is_private"] = access != nullptr && access->is_private();
  return facts;
}

// Outlasts its session, to give the last of the output.
struct OutputReader {
  py::list Take() const {
    py::list pieces;
    for (const internal::Output& output : Unlocking([&] { return client->TakeOutput(); })) {
      pieces.append(py::make_tuple(client::IsForErrorStream(output),
                                   py::bytes(client::FormatOutput(output))));
    }
    return pieces;
  }

  std::shared_ptr<client::Client> client = CurrentClient();
};

void SetHooks(py::object pickle_value, py::object error_for, py::object future_of) {
  const py::module_ pickle = py::module_::import("pickle");
  installed_hooks = {.pickle_value = pickle_value.release(),
                     .error_for = error_for.release(),
                     .future_of = future_of.release(),
                     .dumps = py::object(pickle.attr("dumps")).release(),
                     .loads = py::object(pickle.attr("loads")).release()};
}

}  // namespace

Session* CurrentSession() { return open_session; }

std::shared_ptr<client::Client> CurrentClient() {
  if (open_session == nullptr) Raise("NO_SESSION", "");
  if (open_session->before_use) open_session->before_use();
  return open_session->client;
}

const Hooks& hooks() { return installed_hooks; }

void Raise(absl::string_view kind, absl::string_view message, py::handle details) {
  const py::object error = hooks().error_for(std::string(kind), ToUtf8(message), details);
  PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

void Check(const absl::Status& status) {
  if (status.ok()) return;
  const auto kind = client::FailureOf(status);
  Raise(kind ? internal::Failure::Kind_Name(*kind) : absl::StatusCodeToString(status.code()),
        status.message());
}

Unlocked::Unlocked() : state_(PyEval_SaveThread()) {}
Unlocked::~Unlocked() { Relock(state_); }

client::Patience Patiently(std::optional<double> timeout_s) {
  client::Patience patience = {.interrupted = SignalHandlerRaised};
  if (timeout_s) {
    const std::chrono::duration<double> span(std::min(kLongestTimeoutSeconds, *timeout_s));
    patience.deadline = Clock::now() + std::chrono::ceil<Duration>(span);
  }
  return patience;
}

ResourceMap ToResourceMap(py::handle amounts) {
  ResourceMap map;
  for (const auto& [name, amount] : amounts.cast<py::dict>()) {
    map[name.cast<std::string>()] = amount.cast<double>();
  }
  return map;
}

py::dict ToDict(const ResourceMap& amounts) {
  py::dict dict;
  for (const std::string& name : ResourceNames(amounts)) dict[py::str(name)] = amounts.at(name);
  return dict;
}

PYBIND11_MODULE(_native, module) {
  module.attr("VERSION") = COVEY_VERSION;
  module.def("set_hooks", SetHooks);
  module.def("join", Join, py::arg("address"), py::arg("resources"), py::arg("store_bytes"),
             py::arg("program"), py::arg("name"), py::arg("namespace"), py::arg("wants_output"),
             py::arg("placement_timeout_ms"));
  module.def("serve_as_template", ServeAsTemplate);
  module.def("close", Close);
  module.def("abandon", [] { open_session = nullptr; });
  module.def("describe", Describe);
  module.def("did_you_mean", [](const std::string& typed, const std::vector<std::string>& known) {
    return DidYouMean(typed, known);
  });
  module.def("home_folder", [] { return py::bytes(HomeFolder().native()); });
  module.def("holds_secrets",
             [](const std::string& path) { return HoldsSecrets(path, HomeFolder()); });
  module.def("check_resources", [](const py::dict& amounts) {
    return ToDict(Take(Resources::FromMap(ToResourceMap(amounts))).ToMap());
  });
  py::class_<OutputReader>(module, "OutputReader", py::module_local())
      .def(py::init())
      .def("take", &OutputReader::Take);

  BindValues(module);
  BindObjects(module);
  BindCalls(module);
  BindRunningCalls(module);
  BindControl(module);
  BindReports(module);
  BindExperiments(module);
  BindTrials(module);
  BindServing(module);
}

}  // namespace covey::python
