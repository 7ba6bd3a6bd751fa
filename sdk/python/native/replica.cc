// What a replica needs besides the calls of any actor: chores, running times and HTTP.

#include "sdk/cpp/client/replica.h"

#include <pybind11/stl.h>

#include "common/url.h"
#include "sdk/python/native/running_call.h"
#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

using ChoreKind = client::Replica::Chore::Kind;

client::Replica& OwnReplica() {
  const Session* session = CurrentSession();
  if (session == nullptr || session->replica == nullptr) Raise("NO_SESSION", "");
  return *session->replica;
}

ChoreKind KindOfChore(const std::string& name) {
  return name == "check" ? ChoreKind::kCheck : ChoreKind::kReconfigure;
}

py::object AssignedReplica() {
  const Session* session = CurrentSession();
  if (session == nullptr || session->replica == nullptr) return py::none();
  const internal::ReplicaBrief& brief = session->replica->brief();
  return py::make_tuple(brief.application(), brief.deployment(), brief.name(),
                        brief.options().max_ongoing_requests(), brief.options().user_config());
}

std::optional<std::string> NextChore(const std::string& kind) {
  client::Replica& replica = OwnReplica();
  auto chore = Unlocking([&] { return replica.NextChore(KindOfChore(kind)); });
  if (!chore) return std::nullopt;
  return std::move(chore->user_config);
}

py::object LenientText(absl::string_view bytes) {
  return Steal(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

// Makes ASGI scopes. One is made for every request, so each is a copy of a dict with all the keys.
class Scopes {
 public:
  Scopes() {
    asgi_["version"] = "3.0";
    asgi_["spec_version"] = "2.3";
    blank_["type"] = "http";
    blank_["scheme"] = "http";
    blank_[version_key_] = "1.1";
    for (const py::handle key : {asgi_key_, method_, path_, raw_path_, query_, headers_, client_,
                                 server_, root_path_, route_prefix_}) {
      blank_[key] = py::none();
    }
  }

  py::object Of(const internal::HttpRequest& request) const {
    py::object scope = Steal(PyDict_Copy(blank_.ptr()));
    const auto set = [&](py::handle key, py::handle value) {
      if (PyDict_SetItem(scope.ptr(), key.ptr(), value.ptr()) != 0) throw py::error_already_set();
    };
    py::list headers(request.headers_size());
    for (int i = 0; i < request.headers_size(); ++i) {
      const internal::HttpHeader& header = request.headers(i);
      py::tuple pair = Pair(py::bytes(header.name()), py::bytes(header.value()));
      PyList_SET_ITEM(headers.ptr(), i, pair.release().ptr());
    }
    if (request.version() == 10) set(version_key_, py::str("1.0"));
    set(asgi_key_, Steal(PyDict_Copy(asgi_.ptr())));
    set(method_, LenientText(request.method()));
    set(path_, LenientText(WithoutEscapes(request.path())));
    set(raw_path_, py::bytes(request.path()));
    set(query_, py::bytes(request.query()));
    set(headers_, headers);
    set(client_, Pair(LenientText(request.client_host()), py::int_(request.client_port())));
    set(server_, Pair(LenientText(request.server_host()), py::int_(request.server_port())));
    set(root_path_, LenientText(request.root_path()));
    set(route_prefix_, LenientText(request.route_prefix()));
    return scope;
  }

 private:
  static py::handle Key(const char* name) {
    return Steal(PyUnicode_InternFromString(name)).release();
  }

  static py::tuple Pair(py::handle first, py::handle second) {
    return Steal(PyTuple_Pack(2, first.ptr(), second.ptr()));
  }

  py::dict blank_;
  py::dict asgi_;
  const py::handle asgi_key_ = Key("asgi");
  const py::handle version_key_ = Key("http_version");
  const py::handle method_ = Key("method");
  const py::handle path_ = Key("path");
  const py::handle raw_path_ = Key("raw_path");
  const py::handle query_ = Key("query_string");
  const py::handle headers_ = Key("headers");
  const py::handle client_ = Key("client");
  const py::handle server_ = Key("server");
  const py::handle root_path_ = Key("root_path");
  const py::handle route_prefix_ = Key("covey.route_prefix");
};

py::object ScopeOf(const RunningCall& call) {
  static const auto* const scopes = new Scopes;
  return call.call().has_http() ? scopes->Of(call.call().http()) : py::none();
}

py::bytes BodyOf(RunningCall& call) {
  if (!call.call().arguments_are_stored()) return call.call().arguments();
  const client::Contents body = call.Inputs().front();
  if (body.value->has_failure()) Decode(body);
  return {body.bytes.data(), body.bytes.size()};
}

absl::string_view BytesOf(py::handle object, const char* what) {
  if (!PyBytes_Check(object.ptr())) {
    throw py::type_error(std::string(what) + " must be bytes, not " +
                         Py_TYPE(object.ptr())->tp_name);
  }
  return {PyBytes_AS_STRING(object.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(object.ptr()))};
}

void AddResponseHeaders(py::handle headers, internal::HttpPiece& head) {
  static constexpr const char* kShape = "a response's headers must be pairs of a name and a value";
  const py::object all = Steal(PySequence_Fast(headers.ptr(), kShape));
  for (Py_ssize_t i = 0; i < Py_SIZE(all.ptr()); ++i) {
    const py::object pair = Steal(PySequence_Fast(PySequence_Fast_ITEMS(all.ptr())[i], kShape));
    if (Py_SIZE(pair.ptr()) != 2) throw py::type_error(kShape);
    PyObject* const* parts = PySequence_Fast_ITEMS(pair.ptr());
    const absl::string_view name = BytesOf(parts[0], "a header's name");
    const absl::string_view value = BytesOf(parts[1], "a header's value");
    internal::HttpHeader& header = *head.add_headers();
    header.set_name(name.data(), name.size());
    header.set_value(value.data(), value.size());
  }
}

void Respond(RunningCall& call, uint32_t status, py::handle headers, py::handle body,
             std::optional<uint64_t> length, bool is_last) {
  if (call.is_finished()) Raise("FAILED_PRECONDITION", "the response has ended already");
  internal::HttpPiece head;
  head.set_status(status);
  if (length) head.set_content_length(*length);
  AddResponseHeaders(headers, head);
  const absl::string_view bytes = BytesOf(body, "a response's body");
  client::Replica& replica = OwnReplica();
  Check(Writing(bytes.size() > kLargestInlineValue,
                [&] { return replica.Respond(call.id(), std::move(head), bytes, is_last); }));
  if (is_last) call.MarkFinished();
}

bool HasRoom(const RunningCall& call, py::object wake) {
  const bool has_room =
      OwnReplica().HasRoom(call.id(), [owned = wake.ptr()] { PostToLoop(owned); });
  // The loop cannot take it before this thread gives up the interpreter lock.
  if (!has_room) wake.release();
  return has_room;
}

}  // namespace

void BindReplica(py::module_& module, py::class_<RunningCall>& call) {
  call.def("is_http", [](const RunningCall& self) { return self.call().has_http(); })
      .def("http", ScopeOf)
      .def("body", BodyOf)
      .def("respond", Respond)
      .def("has_room", HasRoom);
  module.def("assigned_replica", AssignedReplica);
  module.def("next_chore", NextChore);
  module.def("end_chore", [](const std::string& kind, const py::bytes& error) {
    OwnReplica().EndChore(KindOfChore(kind), error);
  });
  module.def("pass_checks", [] { OwnReplica().PassChecks(); });
  module.def("begin_turn", [](py::handle running) {
    OwnReplica().Turn(running.is_none() ? ObjectId() : running.cast<const RunningCall&>().id());
  });
}

}  // namespace covey::python
