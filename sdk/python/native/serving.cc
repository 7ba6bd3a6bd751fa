// Checking the options of applications, deploying them and asking how they are.

#include <google/protobuf/util/json_util.h>

#include "common/serve_options.h"
#include "sdk/python/native/messages.h"
#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

template <typename Options>
py::object CompleteOptions(const py::dict& given) {
  Options options;
  FillMessage(given, options);
  return MessageToDict(std::make_shared<Options>(Take(Completed(std::move(options)))));
}

py::object ParseHttpOptions(const std::string& json) {
  auto options = std::make_shared<v1::HttpOptions>();
  const auto parsed = google::protobuf::util::JsonStringToMessage(json, options.get());
  if (!parsed.ok()) throw py::value_error(std::string(parsed.message()));
  return MessageToDict(std::move(options));
}

internal::ControlReply AskController(internal::ServeRequest request) {
  const auto client = CurrentClient();
  internal::Control control;
  *control.mutable_serve() = std::move(request);
  return Take(Unlocking([&] { return client->Ask(control, Patiently()); })).reply;
}

void DescribeReplicas(py::handle given, internal::DeploymentSpec& deployment) {
  const auto [plan, code] = given.cast<std::pair<std::string, py::object>>();
  internal::Control::CreateActor planned;
  planned.ParseFromString(plan);
  *deployment.mutable_actor() = std::move(*planned.mutable_spec());
  internal::Call& constructor = *deployment.mutable_actor()->mutable_constructor();
  constructor.set_name(deployment.name());
  constructor.set_returns(1);
  RefOf(code).id().WriteTo(constructor.mutable_code());
}

py::object ChangeServing(const py::dict& fields, const py::list& replicas) {
  internal::ServeRequest request;
  FillMessage(fields, request);
  for (int i = 0; i < request.deploy().deployments_size(); ++i) {
    DescribeReplicas(py::object(replicas[i]), *request.mutable_deploy()->mutable_deployments(i));
  }
  client::Ref done = Take(CurrentClient()->NewRef());
  done.id().WriteTo(request.mutable_done());
  AskController(std::move(request));
  return NewObjectRef(std::move(done));
}

py::object ServingStatus() {
  internal::ServeRequest request;
  request.set_status(true);
  internal::ControlReply reply = AskController(std::move(request));
  return MessageToDict(std::make_shared<v1::ServeStatus>(std::move(*reply.mutable_serving())));
}

}  // namespace

void BindServing(py::module_& module) {
  module.def("complete_deployment_options", CompleteOptions<v1::DeploymentOptions>);
  module.def("complete_http_options", CompleteOptions<v1::HttpOptions>);
  module.def("parse_http_options", ParseHttpOptions);
  module.def("check_application_name",
             [](const std::string& name) { Check(CheckApplicationName(name)); });
  module.def("check_deployment_name",
             [](const std::string& name) { Check(CheckDeploymentName(name)); });
  module.def("check_route_prefix",
             [](const std::string& prefix) { Check(CheckRoutePrefix(prefix)); });
  module.def("change_serving", ChangeServing);
  module.def("serving_status", ServingStatus);
}

}  // namespace covey::python
