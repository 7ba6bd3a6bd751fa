// Submitting calls.
//
// A call's arguments are one value: the tuple of them or, if any has a name or is a reference,
// [args, kwargs, places]. Each place is (position or name, index of the dependency that goes
// there).

#include <pybind11/stl.h>

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

bool IsDependency(py::handle argument) { return IsObjectRef(argument) || IsResponse(argument); }

// Adds the references among the arguments to `call`, and returns the value that stands for them.
py::object PackArguments(const py::tuple& args, const py::dict& kwargs, internal::Call& call) {
  if (kwargs.empty() && std::none_of(args.begin(), args.end(), IsDependency)) return args;
  py::list places;
  absl::flat_hash_map<ObjectId, int> indexes;
  const auto pack = [&](py::handle place, py::handle argument) -> py::handle {
    if (!IsDependency(argument)) return argument;
    const ObjectId id = RefOf(WithoutResponse(argument)).id();
    const auto [entry, is_new] = indexes.try_emplace(id, indexes.size());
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
               const py::bytes& options, py::object wrap, const std::string& deployment)
      : signature_(std::move(signature)),
        fewest_(signature_.attr("fewest").cast<size_t>()),
        most_(signature_.attr("most").cast<size_t>()),
        held_(py::reinterpret_borrow<py::object>(actor.is_none() ? code : actor)),
        wrap_(std::move(wrap)) {
    if (deployment.empty()) {
      RefOf(held_).id().WriteTo(actor.is_none() ? call_.mutable_code() : call_.mutable_actor());
    }
    call_.set_deployment(deployment);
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
    const bool is_for_actor = !call.has_code();
    if (wrap_.is_none()) return NewObjectRef(std::move(refs.front()), is_for_actor);
    py::list results;
    for (client::Ref& ref : refs) results.append(NewObjectRef(std::move(ref), is_for_actor));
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
    if (!held_.is_none()) RefOf(held_);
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

  // The code, or the actor. None for a deployment, whose template suits any session.
  py::object held_;
  py::object wrap_;
};

}  // namespace

void BindCalls(py::module_& module) {
  py::class_<CallTemplate>(module, "CallTemplate", py::module_local())
      .def(py::init<const std::string&, py::object, py::handle, py::handle, uint32_t, uint32_t,
                    bool, int32_t, const py::bytes&, py::object, const std::string&>(),
           py::arg("name"), py::arg("signature"), py::arg("code") = py::none(),
           py::arg("actor") = py::none(), py::arg("profile") = 0, py::arg("returns") = 1,
           py::arg("streaming") = false, py::arg("max_retries") = 0,
           py::arg("options") = py::bytes(), py::arg("wrap") = py::none(),
           py::arg("deployment") = "")
      .def("submit", &CallTemplate::Submit)
      .def("create_actor", &CallTemplate::CreateActor);
}

}  // namespace covey::python
