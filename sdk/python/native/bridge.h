// What the parts of the native module share: the process's one session, the interpreter lock and
// the way from a status to an exception. Everything here needs that lock.

#pragma once

#include <pybind11/pybind11.h>

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "sdk/cpp/client/client.h"

namespace covey::python {

namespace py = pybind11;

struct Session {
  std::shared_ptr<client::Client> client;

  // Tells the references of one session from those of the next. Never 0.
  uint32_t number = 0;

  // References that were pickled outside Covey, where nobody can tell when the copy is gone.
  absl::flat_hash_map<ObjectId, client::Ref> escaped;

  // Of the latest call. Null in a driver.
  std::shared_ptr<const internal::ToProcess::Assignment> assignment;

  // Null unless that call is a trial.
  std::shared_ptr<client::Reporter> reporter;

  // Null unless the process is a replica.
  client::Replica* replica = nullptr;

  // Where calls take turns on a thread, this tells the client which of them is using it.
  std::function<void()> before_use;
};

// Null if there is none.
Session* CurrentSession();

// Raises if there is no session.
std::shared_ptr<client::Client> CurrentClient();

// The parts of the package that the module calls. See _native.pyi.
struct Hooks {
  py::handle pickle_value;
  py::handle error_for;
  py::handle future_of;
  py::handle dumps;
  py::handle loads;
};
const Hooks& hooks();

// `kind` names a Failure::Kind or a status code. `details` is the exception that came with it.
[[noreturn]] void Raise(absl::string_view kind, absl::string_view message,
                        py::handle details = py::none());

void Check(const absl::Status& status);

template <typename T>
T Take(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Takes over a new reference from the C API, or raises the error that null stands for.
inline py::object Steal(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

// Releases the interpreter lock. A daemon thread that comes back while the interpreter exits stays
// here for good, where pybind11's guard would abort the process.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
};

// For a wait inside Unlocking: it runs Python's signal handlers, and ends if one of them raises.
client::Patience Patiently(std::optional<double> timeout_s = std::nullopt);

// Runs `work` without the interpreter lock, and raises what a signal handler raised meanwhile.
template <typename Work>
auto Unlocking(Work work) {
  auto result = [&] {
    const Unlocked unlocked;
    return work();
  }();
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return result;
}

// From a dict of amounts, and back.
ResourceMap ToResourceMap(py::handle amounts);
py::dict ToDict(const ResourceMap& amounts);
py::dict AmountsToDict(const internal::Amounts& amounts);

// From a covey._environment.Environment.
internal::Environment ToEnvironment(py::handle record);

void BindValues(py::module_& module);
void BindObjects(py::module_& module);
void BindCalls(py::module_& module);
void BindRunningCalls(py::module_& module);
void BindControl(py::module_& module);
void BindReports(py::module_& module);
void BindExperiments(py::module_& module);
void BindTrials(py::module_& module);
void BindServing(py::module_& module);

}  // namespace covey::python
