// Describing work to the cluster, and asking the head.

#include <pybind11/stl.h>

#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

using internal::Control;

template <typename T>
T Field(py::handle record, const char* name) {
  return record.attr(name).cast<T>();
}

internal::Amounts ToAmounts(py::handle amounts) {
  return Take(Resources::FromMap(ToResourceMap(amounts))).ToProto();
}

// From a covey._placement.Shape.
internal::Shape ToShape(py::handle record) {
  internal::Shape shape;
  *shape.mutable_amounts() = ToAmounts(py::dict(record.attr("amounts")));
  shape.set_needs_cpu_node(Field<bool>(record, "needs_cpu_node"));
  if (Field<bool>(record, "spread")) shape.set_spread(true);
  if (const auto node = Field<std::optional<uint64_t>>(record, "node")) {
    shape.mutable_on_node()->set_node(*node);
    shape.mutable_on_node()->set_soft(Field<bool>(record, "soft"));
  }
  if (const auto group = Field<std::optional<std::string>>(record, "group")) {
    FromHex(*group).WriteTo(shape.mutable_in_group()->mutable_group());
    shape.mutable_in_group()->set_bundle(Field<int32_t>(record, "bundle"));
    shape.mutable_in_group()->set_captures_children(Field<bool>(record, "captures_children"));
  }
  return shape;
}

uint32_t Define(py::handle shape, py::handle environment, uint32_t max_calls) {
  internal::Profile profile;
  *profile.mutable_shape() = ToShape(shape);
  *profile.mutable_environment() = ToEnvironment(environment);
  profile.set_max_calls(max_calls);
  return Take(CurrentClient()->Define(profile));
}

py::bytes PlanActor(py::handle shape, py::handle environment, const std::string& name,
                    const std::string& name_space, bool detached, int32_t max_restarts,
                    uint32_t max_concurrency, const py::bytes& handle, bool get_if_exists) {
  Control::CreateActor request;
  request.set_get_if_exists(get_if_exists);
  internal::ActorSpec& spec = *request.mutable_spec();
  *spec.mutable_shape() = ToShape(shape);
  *spec.mutable_environment() = ToEnvironment(environment);
  spec.set_name(name);
  spec.set_name_space(name_space);
  spec.set_detached(detached);
  spec.set_max_restarts(max_restarts);
  spec.set_max_concurrency(max_concurrency);
  spec.set_handle(std::string(handle));
  return request.SerializeAsString();
}

client::Client::Answer Ask(absl::FunctionRef<void(Control&)> fill) {
  const auto client = CurrentClient();
  Control request;
  fill(request);
  return Take(Unlocking([&] { return client->Ask(request, Patiently()); }));
}

void SetName(Control::Name* out, const std::string& name, const std::string& name_space) {
  out->set_name(name);
  out->set_name_space(name_space);
}

py::tuple FindActor(const std::string& name, const std::string& name_space) {
  auto answer =
      Ask([&](Control& request) { SetName(request.mutable_find_actor(), name, name_space); });
  return py::make_tuple(NewObjectRef(std::move(answer.actor)),
                        py::bytes(answer.reply.actor().handle()));
}

void KillActor(py::handle actor, bool may_restart) {
  Ask([&](Control& request) {
    RefOf(actor).id().WriteTo(request.mutable_kill_actor()->mutable_actor());
    request.mutable_kill_actor()->set_may_restart(may_restart);
  });
}

py::list ActorNames() {
  const auto answer = Ask([](Control& request) { request.mutable_list_actors(); });
  py::list names;
  for (const v1::Actor& actor : answer.reply.actors().actors()) {
    if (!actor.name().empty()) names.append(py::make_tuple(actor.name_space(), actor.name()));
  }
  return names;
}

py::dict ResourceTable(bool available) {
  const auto answer = Ask([](Control& request) { request.set_resources(true); });
  return ToDict(available ? answer.reply.status().available() : answer.reply.status().cluster());
}

py::list Nodes() {
  using py::literals::operator""_a;
  const auto answer = Ask([](Control& request) { request.set_status(true); });
  py::list nodes;
  for (const v1::Node& node : answer.reply.status().nodes()) {
    if (node.for_driver()) continue;
    nodes.append(py::dict("id"_a = node.id(), "name"_a = node.name(), "host"_a = node.host(),
                          "address"_a = node.address(), "alive"_a = node.state() != v1::Node::LOST,
                          "reason"_a = node.state_reason(), "total"_a = ToDict(node.total())));
  }
  return nodes;
}

void CreateGroup(py::handle id, py::handle ready, const py::list& bundles,
                 const std::string& strategy_name, const std::string& name,
                 const std::string& name_space, bool detached) {
  Ask([&](Control& request) {
    internal::GroupSpec& spec = *request.mutable_create_group();
    RefOf(id).id().WriteTo(spec.mutable_id());
    const Encoded encoded(ready, Py_None);
    for (const absl::string_view piece : encoded.payload().pieces) {
      spec.mutable_ready()->append(piece.data(), piece.size());
    }
    for (const py::handle bundle : bundles) *spec.add_bundles() = ToAmounts(bundle);
    internal::GroupSpec::Strategy strategy = internal::GroupSpec::PACK;
    internal::GroupSpec::Strategy_Parse(strategy_name, &strategy);
    spec.set_strategy(strategy);
    spec.set_name(name);
    spec.set_name_space(name_space);
    spec.set_detached(detached);
  });
}

py::list AskForGroups(absl::FunctionRef<void(Control&)> fill) {
  using py::literals::operator""_a;
  const auto answer = Ask(fill);
  py::list groups;
  for (const internal::GroupState& group : answer.reply.groups()) {
    const internal::GroupSpec& spec = group.spec();
    py::list bundles;
    py::list nodes;
    for (const internal::Amounts& bundle : spec.bundles()) bundles.append(AmountsToDict(bundle));
    for (const uint64_t node : group.nodes()) nodes.append(Hex(node));
    groups.append(py::dict("id"_a = ObjectId::Of(spec.id()).Hex(), "name"_a = spec.name(),
                           "strategy"_a = internal::GroupSpec::Strategy_Name(spec.strategy()),
                           "state"_a = internal::GroupState::State_Name(group.state()),
                           "reason"_a = group.reason(), "bundles"_a = bundles, "nodes"_a = nodes));
  }
  return groups;
}

const internal::ToProcess::Assignment& CurrentAssignment() {
  const Session* session = CurrentSession();
  return session == nullptr || session->assignment == nullptr
             ? internal::ToProcess::Assignment::default_instance()
             : *session->assignment;
}

py::object AssignedActor() {
  const auto& assignment = CurrentAssignment();
  if (!assignment.has_actor()) return py::none();
  return py::make_tuple(ToBytes(ObjectId::Of(assignment.actor())), assignment.actor_name(),
                        py::bytes(assignment.handle()), assignment.max_concurrency(),
                        assignment.restarts());
}

py::object AssignedGroup() {
  const internal::Shape& shape = CurrentAssignment().shape();
  if (!shape.has_in_group()) return py::none();
  return py::make_tuple(ObjectId::Of(shape.in_group().group()).Hex(),
                        shape.in_group().captures_children());
}

}  // namespace

py::dict AmountsToDict(const internal::Amounts& amounts) {
  return ToDict(Resources::FromProto(amounts).ToMap());
}

internal::Environment ToEnvironment(py::handle record) {
  using Attachment = internal::Environment::Attachment;
  internal::Environment environment;
  internal::Program& program = *environment.mutable_program();
  for (const py::handle arg : record.attr("args")) program.add_args(arg.cast<std::string>());
  for (const py::handle entry : record.attr("env")) program.add_env(entry.cast<std::string>());
  program.set_directory(Field<std::string>(record, "directory"));
  environment.set_fallback_program("python3");
  for (const py::handle given : record.attr("attachments")) {
    Attachment& attachment = *environment.add_attachments();
    RefOf(given.attr("archive")).id().WriteTo(attachment.mutable_object());
    attachment.set_name(Field<std::string>(given, "name"));
    attachment.set_form(Field<bool>(given, "is_working_directory") ? Attachment::WORKING_DIRECTORY
                                                                   : Attachment::FOLDER);
  }
  return environment;
}

void BindControl(py::module_& module) {
  module.def("define", Define);
  module.def("plan_actor", PlanActor, py::arg("shape"), py::arg("environment"), py::arg("name"),
             py::arg("namespace"), py::arg("detached"), py::arg("max_restarts"),
             py::arg("max_concurrency"), py::arg("handle"), py::arg("get_if_exists"));
  module.def("find_actor", FindActor);
  module.def("kill_actor", KillActor);
  module.def("actor_names", ActorNames);
  module.def("resource_table", ResourceTable, py::arg("available"));
  module.def("nodes", Nodes);

  module.def("new_ref", [] { return NewObjectRef(Take(CurrentClient()->NewRef())); });
  module.def("create_group", CreateGroup);
  module.def("remove_group", [](const std::string& id) {
    Ask([&](Control& request) { FromHex(id).WriteTo(request.mutable_remove_group()); });
  });
  module.def("find_group", [](const std::string& name, const std::string& name_space) {
    return AskForGroups(
        [&](Control& request) { SetName(request.mutable_find_group(), name, name_space); });
  });
  module.def("describe_group", [](const std::string& id) {
    return AskForGroups(
        [&](Control& request) { FromHex(id).WriteTo(request.mutable_describe_group()); });
  });
  module.def("list_groups",
             [] { return AskForGroups([](Control& request) { request.set_list_groups(true); }); });

  module.def("assigned_actor", AssignedActor);
  module.def("assigned_group", AssignedGroup);
  module.def("assigned_amounts",
             [] { return AmountsToDict(CurrentAssignment().shape().amounts()); });
  module.def("assigned_gpus", [] {
    const auto& gpus = CurrentAssignment().gpus();
    return std::vector<std::string>(gpus.begin(), gpus.end());
  });
}

}  // namespace covey::python
