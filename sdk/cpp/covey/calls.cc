// The calling side: tasks, actors and objects, in the client's terms.

#include "sdk/cpp/covey/calls.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "covey/serve.h"
#include "sdk/cpp/covey/executor.h"
#include "sdk/cpp/covey/registry.h"
#include "sdk/cpp/covey/running.h"

namespace covey::inline sdk {
namespace {

using detail::ActorHandle;
using detail::Arguments;
using detail::Construction;
using detail::Entry;
using detail::Handle;

// Each fiber's stack is two of the 65,530 mappings that Linux allows a process by default.
constexpr int kMostConcurrency = 20'000;

// ActorSpec.handle.
struct HandleRecord {
  std::string mangled_class;
  int max_call_retries;
};

absl::Status CheckLimit(absl::string_view option, int limit) {
  if (limit >= kUnlimited) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(option, " is ", limit, ", but must be 0 or more, or covey::kUnlimited"));
}

absl::Status Check(const ActorOptions& options) {
  COVEY_RETURN_IF_ERROR(CheckLimit("max_restarts", options.max_restarts));
  COVEY_RETURN_IF_ERROR(CheckLimit("max_call_retries", options.max_call_retries));
  COVEY_RETURN_IF_ERROR(CheckText("name", options.name));
  COVEY_RETURN_IF_ERROR(CheckText("name_space", options.name_space));
  if (options.max_concurrency < 1 || options.max_concurrency > kMostConcurrency) {
    return absl::InvalidArgumentError(absl::StrCat("max_concurrency is ", options.max_concurrency,
                                                   ", but must be from 1 to ", kMostConcurrency));
  }
  if (options.get_if_exists && options.name.empty()) {
    return absl::InvalidArgumentError("get_if_exists needs a name to look for");
  }
  return absl::OkStatus();
}

// Fills in what all calls have, and returns the arguments.
absl::StatusOr<client::Payload> Describe(const Entry& entry, const Arguments& arguments,
                                         bool retry_errors, internal::Call& call) {
  call.set_name(entry.name);
  call.set_options(CallOptions(entry, retry_errors));
  call.set_returns(1);
  for (const Handle* dependency : arguments.dependencies) {
    COVEY_RETURN_IF_ERROR(dependency->status());
    dependency->ref().id().WriteTo(call.add_dependencies()->mutable_id());
  }
  return ToPayload(arguments.writer);
}

absl::StatusOr<client::Ref> Submit(Session& session, internal::Call& call,
                                   const client::Payload& arguments) {
  COVEY_ASSIGN_OR_RETURN(std::vector<client::Ref> results,
                         session.client().Submit(call, arguments));
  return std::move(results.front());
}

absl::StatusOr<client::Ref> TrySubmitTask(const Entry& function, const TaskOptions& options,
                                          const Arguments& arguments) {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  COVEY_RETURN_IF_ERROR(CheckLimit("max_retries", options.max_retries));
  COVEY_RETURN_IF_ERROR(CheckText("name", options.name));
  COVEY_ASSIGN_OR_RETURN(const Session::Profile profile, session->ProfileFor(options));
  internal::Call call;
  COVEY_ASSIGN_OR_RETURN(const client::Payload payload,
                         Describe(function, arguments, options.retry_errors, call));
  if (!options.name.empty()) call.set_name(options.name);
  call.set_profile(profile.number);
  profile.code.WriteTo(call.mutable_code());
  call.set_max_retries(options.max_retries);
  return Submit(*session, call, payload);
}

absl::StatusOr<client::Ref> TrySubmitCall(const Entry& method, const ActorHandle& actor,
                                          const Arguments& arguments) {
  COVEY_RETURN_IF_ERROR(actor.handle.status());
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  internal::Call call;
  COVEY_ASSIGN_OR_RETURN(const client::Payload payload,
                         Describe(method, arguments, /*retry_errors=*/false, call));
  actor.handle.ref().id().WriteTo(call.mutable_actor());
  call.set_max_retries(actor.max_call_retries);
  return Submit(*session, call, payload);
}

absl::StatusOr<client::Ref> TrySubmitRequest(const Entry& method, const std::string& deployment,
                                             const Arguments& arguments) {
  if (deployment.empty()) return absl::InvalidArgumentError("this Handle refers to nothing");
  COVEY_RETURN_IF_ERROR(CheckText("a deployment's name", deployment));
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  internal::Call call;
  COVEY_ASSIGN_OR_RETURN(const client::Payload payload,
                         Describe(method, arguments, /*retry_errors=*/false, call));
  call.set_deployment(deployment);
  return Submit(*session, call, payload);
}

Handle ToHandle(absl::StatusOr<client::Ref> ref, absl::string_view name) {
  return ref.ok() ? Handle(*std::move(ref)) : Handle(WithContext(ref.status(), name));
}

absl::StatusOr<internal::Shape> ShapeOf(const ActorOptions& options) {
  const bool asks = options.cpus || options.gpus != 0 || !options.resources.empty();
  internal::Shape shape;
  shape.set_needs_cpu_node(!asks);
  COVEY_ASSIGN_OR_RETURN(*shape.mutable_amounts(),
                         ToAmounts(options.cpus.value_or(asks ? 1 : 0), options.gpus,
                                   options.memory, options.resources));
  return shape;
}

std::string NameSpaceOr(const std::string& given, Session& session) {
  return given.empty() ? session.client().welcome().job().name_space() : given;
}

absl::StatusOr<ActorHandle> ToActor(client::Client::Answer answer,
                                    const std::type_info& actor_class, const std::string& name) {
  Reader reader(answer.reply.actor().handle());
  const auto record = reader.Read<HandleRecord>();
  const bool is_cpp = reader.Finish().ok();
  if (is_cpp && record.mangled_class == actor_class.name()) {
    return ActorHandle{Handle(std::move(answer.actor)), record.max_call_retries};
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the actor named \"", name, "\" is ",
      is_cpp ? "of class " + TypeName(record.mangled_class.c_str()) : "written in another language",
      ", not of class ", TypeName(actor_class.name())));
}

absl::StatusOr<ActorHandle> TryCreateActor(const Construction& construction,
                                           const ActorOptions& options) {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  internal::Control::CreateActor request;
  request.set_get_if_exists(options.get_if_exists);
  COVEY_ASSIGN_OR_RETURN(const client::Payload payload,
                         DescribeActor(*session, construction, options, *request.mutable_spec()));
  COVEY_ASSIGN_OR_RETURN(client::Client::Answer answer,
                         session->client().CreateActor(std::move(request), payload,
                                                       PatienceFor(absl::InfiniteDuration())));
  if (options.get_if_exists) {
    return ToActor(std::move(answer), *construction.entry.actor_class, options.name);
  }
  return ActorHandle{Handle(std::move(answer.actor)), options.max_call_retries};
}

absl::StatusOr<client::Ref> TryPut(const Writer& value) {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  COVEY_ASSIGN_OR_RETURN(const client::Payload payload, ToPayload(value));
  return session->client().Put(payload, internal::Value::DATA);
}

}  // namespace

absl::Status CheckText(absl::string_view option, const std::string& text) {
  if (text.empty() || ToUtf8(text) == text) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(option, " must be UTF-8"));
}

absl::StatusOr<client::Payload> DescribeActor(Session& session, const Construction& construction,
                                              const ActorOptions& options,
                                              internal::ActorSpec& spec) {
  COVEY_RETURN_IF_ERROR(Check(options));
  COVEY_ASSIGN_OR_RETURN(*spec.mutable_shape(), ShapeOf(options));
  COVEY_ASSIGN_OR_RETURN(client::Payload payload,
                         Describe(construction.entry, construction.arguments,
                                  /*retry_errors=*/false, *spec.mutable_constructor()));
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program,
                         session.programs().Get(options.detached));
  program->code.id().WriteTo(spec.mutable_constructor()->mutable_code());
  *spec.mutable_environment() = program->environment;
  spec.set_name(options.name);
  spec.set_name_space(NameSpaceOr(options.name_space, session));
  spec.set_detached(options.detached);
  spec.set_max_restarts(options.max_restarts);
  spec.set_max_concurrency(options.max_concurrency);
  Writer record;
  record.Write(HandleRecord{construction.entry.actor_class->name(), options.max_call_retries});
  spec.set_handle(std::string(detail::Wire::Pieces(record).front()));
  return payload;
}

namespace detail {

Handle SubmitTask(const Entry& function, const TaskOptions& options, const Arguments& arguments) {
  return ToHandle(TrySubmitTask(function, options, arguments), function.name);
}

Handle SubmitCall(const Entry& method, const ActorHandle& actor, const Arguments& arguments) {
  return ToHandle(TrySubmitCall(method, actor, arguments), method.name);
}

Handle SubmitRequest(const Entry& method, const std::string& deployment,
                     const Arguments& arguments) {
  return ToHandle(TrySubmitRequest(method, deployment, arguments), method.name);
}

ActorHandle CreateActor(const Construction& construction, const ActorOptions& options) {
  absl::StatusOr<ActorHandle> actor = TryCreateActor(construction, options);
  if (!actor.ok()) return {Handle(WithContext(actor.status(), construction.entry.name))};
  return *std::move(actor);
}

absl::StatusOr<ActorHandle> FindActor(const std::type_info& actor_class, const std::string& name,
                                      const std::string& name_space) {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  COVEY_RETURN_IF_ERROR(CheckText("name", name));
  COVEY_RETURN_IF_ERROR(CheckText("name_space", name_space));
  internal::Control request;
  request.mutable_find_actor()->set_name(name);
  request.mutable_find_actor()->set_name_space(NameSpaceOr(name_space, *session));
  COVEY_ASSIGN_OR_RETURN(client::Client::Answer answer,
                         session->client().Ask(request, PatienceFor(absl::InfiniteDuration())));
  return ToActor(std::move(answer), actor_class, name);
}

absl::Status KillActor(const Handle& actor, const KillOptions& options) {
  COVEY_RETURN_IF_ERROR(actor.status());
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  internal::Control request;
  actor.ref().id().WriteTo(request.mutable_kill_actor()->mutable_actor());
  request.mutable_kill_actor()->set_may_restart(options.may_restart);
  return session->client().Ask(request, PatienceFor(absl::InfiniteDuration())).status();
}

absl::Status CancelCall(const Handle& result, const CancelOptions& options) {
  COVEY_RETURN_IF_ERROR(result.status());
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  return session->client().Cancel(result.ref(), options.force, options.recursive);
}

Handle PutValue(const Writer& value) { return ToHandle(TryPut(value), "Put"); }

absl::Status ReadValues(size_t count, Handles handles, absl::Duration timeout,
                        absl::FunctionRef<void(Reader&)> read) {
  std::vector<client::Ref> refs;
  refs.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    COVEY_RETURN_IF_ERROR(handles(i).status());
    refs.push_back(handles(i).ref());
  }
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  const Waiting waiting;
  COVEY_ASSIGN_OR_RETURN(std::vector<client::Contents> values,
                         session->client().Read(refs, PatienceFor(timeout)));
  for (client::Contents& contents : values) {
    if (contents.value->has_failure()) return ErrorOf(contents);
    Reader reader(contents.bytes, std::move(contents.keeper), &session->client());
    read(reader);
    COVEY_RETURN_IF_ERROR(reader.Finish());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<bool>> WaitForValues(size_t count, Handles handles, size_t needed,
                                                absl::Duration timeout) {
  if (needed > count) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot wait for ", needed, " of ", Plural(count, "Ref")));
  }
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  client::Client& client = session->client();
  // A call that could not be submitted has failed already.
  std::vector<client::Ref> refs;
  for (size_t i = 0; i < count; ++i) {
    if (handles(i).ref()) refs.push_back(handles(i).ref());
  }
  if (const size_t failed = count - refs.size(); needed > failed) {
    const Waiting waiting;
    absl::Status status = client.Wait(refs, needed - failed, PatienceFor(timeout));
    if (!status.ok() && !absl::IsDeadlineExceeded(status)) return status;
  }
  std::vector<bool> ready(count);
  for (size_t i = 0; i < count && needed > 0; ++i) {
    ready[i] = !handles(i).ref() || client.IsReady(handles(i).ref());
    if (ready[i]) --needed;
  }
  return ready;
}

}  // namespace detail

absl::Status Get(const Ref<void>& ref, absl::Duration timeout) {
  return detail::ReadValues(
      1, [&](size_t) -> auto& { return ref.handle(); }, timeout, [](Reader&) {});
}

absl::Status Get(const std::vector<Ref<void>>& refs, absl::Duration timeout) {
  return detail::ReadValues(
      refs.size(), [&](size_t i) -> auto& { return refs[i].handle(); }, timeout, [](Reader&) {});
}

}  // namespace covey::inline sdk
