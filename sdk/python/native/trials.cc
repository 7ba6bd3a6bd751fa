// A trial's process: its brief and its reports.

#include "sdk/cpp/client/reporter.h"
#include "sdk/python/native/messages.h"
#include "sdk/python/native/reports.h"

namespace covey::python {
namespace {

// Reflection would have each new process build the descriptors first, which takes milliseconds.
py::dict BriefOf(const client::Reporter& reporter) {
  using py::literals::operator""_a;
  const internal::TrialBrief& brief = reporter.brief();
  py::list bundles;
  for (const internal::Amounts& bundle : brief.bundles()) bundles.append(AmountsToDict(bundle));
  return py::dict(
      "experiment"_a = brief.experiment(), "id"_a = brief.id(), "key"_a = brief.key(),
      "name"_a = brief.name(), "folder"_a = brief.folder(), "attempt"_a = brief.attempt(),
      "parameters"_a = PointToDict(brief.parameters()), "payload"_a = py::bytes(brief.payload()),
      "step"_a = brief.step(), "seconds"_a = brief.seconds(), "bundles"_a = bundles,
      "directory"_a = py::bytes(brief.directory()), "checkpoint"_a = py::bytes(brief.checkpoint()),
      "may_be_reused"_a = reporter.may_be_reused());
}

// The reporter's lock is never taken with the interpreter's, since it is held during waits.
void SetConstants(client::Reporter& reporter, const py::dict& constants) {
  std::string json = ToJson(constants);
  const Unlocked unlocked;
  reporter.SetConstants(std::move(json));
}

bool SendReport(client::Reporter& reporter, const py::dict& result, py::object checkpoint) {
  v1::Report report = ToReport(result);
  if (PyCallable_Check(checkpoint.ptr()) != 0) {
    const bool wanted = Unlocking([&] { return reporter.WantsCheckpoint(report); });
    checkpoint = wanted ? checkpoint() : py::none();
  }
  const std::string folder = checkpoint.is_none() ? "" : std::string(py::bytes(checkpoint));
  return Take(Unlocking([&] { return reporter.Send(std::move(report), folder); }));
}

void SaveCheckpoint(client::Reporter& reporter, const std::string& folder) {
  Check(Unlocking([&] { return reporter.Save(folder); }));
}

}  // namespace

void BindTrials(py::module_& module) {
  using client::Reporter;
  py::class_<Reporter, std::shared_ptr<Reporter>>(module, "Trial", py::module_local())
      .def("brief", BriefOf)
      .def("set_constants", SetConstants)
      .def("report", SendReport)
      .def("save", SaveCheckpoint)
      .def("step", &Reporter::step)
      .def("is_stopping", &Reporter::is_stopping);
  module.def("assigned_trial", []() -> std::shared_ptr<Reporter> {
    return CurrentSession() == nullptr ? nullptr : CurrentSession()->reporter;
  });
}

}  // namespace covey::python
