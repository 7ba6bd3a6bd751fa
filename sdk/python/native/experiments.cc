// A driver's calls about experiments, and its view of them.

#include <unistd.h>

#include "common/view/display.h"
#include "sdk/python/native/messages.h"
#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

class TrialProgram {
 public:
  TrialProgram(const std::string& name, py::object code, py::object environment,
               const py::bytes& options)
      : code_(std::move(code)), environment_(std::move(environment)) {
    *message_.mutable_environment() = ToEnvironment(environment_);
    internal::Call& call = *message_.mutable_call();
    call.set_name(name);
    RefOf(code_).id().WriteTo(call.mutable_code());
    call.set_options(std::string(options));
  }

  const internal::TrialProgram& message() const {
    RefOf(code_);
    return message_;
  }

 private:
  // These hold the objects.
  py::object code_;
  py::object environment_;

  internal::TrialProgram message_;
};

Medium ToMedium(const std::string& name) {
  if (name == "terminal") return Medium::kTerminal;
  if (name == "notebook") return Medium::kNotebook;
  if (name == "quiet") return Medium::kQuiet;
  if (name == "log") return Medium::kLog;
  throw py::value_error("there is no medium called \"" + name + "\"");
}

// Keeps statuses until they are drawn, so that the caller can draw and write under one lock.
class LiveView {
 public:
  LiveView(const std::string& medium, bool resumed, std::string place, std::string resume_advice)
      : display_({.medium = ToMedium(medium),
                  .resumed = resumed,
                  .place = std::move(place),
                  .resume_advice = std::move(resume_advice)}) {}

  void Update(const v1::ExperimentStatus& status) {
    if (!latest_) first_ = status;
    latest_ = status;
  }

  py::tuple Draw() {
    // What has happened since the first status is news.
    const std::string opening = first_ ? display_.Show(*first_, Size()).text : "";
    first_.reset();
    const auto output = latest_ ? display_.Show(*latest_, Size()) : ExperimentDisplay::Output();
    return py::make_tuple(opening + output.text, output.block);
  }

  std::string Erase() { return display_.Erase(Size()); }
  void ExpectStop() { display_.ExpectStop(); }

 private:
  static ScreenSize Size() { return TerminalSize(STDERR_FILENO).value_or(ScreenSize()); }

  ExperimentDisplay display_;
  std::optional<v1::ExperimentStatus> first_;
  std::optional<v1::ExperimentStatus> latest_;
};

std::shared_ptr<internal::ExperimentAnswer> AskEngine(internal::ExperimentCall call) {
  const auto client = CurrentClient();
  return std::make_shared<internal::ExperimentAnswer>(
      Take(Unlocking([&] { return client->CallExperiments(std::move(call), Patiently()); })));
}

py::object CallExperiments(const py::dict& request, const TrialProgram* program, LiveView* view) {
  internal::ExperimentCall call;
  FillMessage(request, call);
  if (program != nullptr) *call.mutable_program() = program->message();
  auto answer = AskEngine(std::move(call));
  if (view != nullptr && answer->has_status()) view->Update(answer->status());
  return MessageToDict(std::move(answer));
}

py::tuple FollowExperiment(const py::dict& request, LiveView* view) {
  internal::ExperimentCall call;
  FillMessage(request, *call.mutable_follow());
  const auto answer = AskEngine(std::move(call));
  v1::FollowResponse& response = *answer->mutable_follow();
  if (view != nullptr) view->Update(response.status());
  const bool has_ended = HasEnded(response.status());
  if (!has_ended) response.clear_status();
  return py::make_tuple(MessageToDict({answer, &response}), has_ended);
}

py::object DecodeBytes(const py::bytes& data) {
  const std::string_view bytes = data;
  return Decode(
      {.value = &internal::Value::default_instance(), .bytes = {bytes.data(), bytes.size()}});
}

}  // namespace

void BindExperiments(py::module_& module) {
  py::class_<TrialProgram>(module, "TrialProgram", py::module_local())
      .def(py::init<const std::string&, py::object, py::object, const py::bytes&>(),
           py::arg("name"), py::arg("code"), py::arg("environment"),
           py::arg("options") = py::bytes());
  py::class_<LiveView>(module, "LiveView", py::module_local())
      .def(py::init<const std::string&, bool, std::string, std::string>(), py::arg("medium"),
           py::arg("resumed"), py::arg("place"), py::arg("resume_advice"))
      .def("draw", &LiveView::Draw)
      .def("erase", &LiveView::Erase)
      .def("expect_stop", &LiveView::ExpectStop);
  module.def("can_redraw", CanRedraw);
  module.def("call_experiments", CallExperiments, py::arg("request"),
             py::arg("program") = py::none(), py::arg("view") = py::none());
  module.def("follow", FollowExperiment);
  module.def("decode", DecodeBytes);
}

}  // namespace covey::python
