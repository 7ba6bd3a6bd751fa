// Deploying, and all else that a process asks of the head about serving.

#include "covey/serve.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/protocol.h"
#include "common/serve_options.h"
#include "common/text.h"
#include "sdk/cpp/client/objects.h"
#include "sdk/cpp/covey/calls.h"
#include "sdk/cpp/covey/registry.h"
#include "sdk/cpp/covey/serve_messages.h"
#include "sdk/cpp/covey/session.h"

namespace covey::inline sdk {
namespace {

// Returns once all of the request has been done.
absl::Status CarryOut(internal::ServeRequest request) {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  COVEY_ASSIGN_OR_RETURN(client::Ref done, session->client().NewRef());
  done.id().WriteTo(request.mutable_done());
  internal::Control control;
  *control.mutable_serve() = std::move(request);
  COVEY_RETURN_IF_ERROR(
      session->client().Ask(control, PatienceFor(absl::InfiniteDuration())).status());
  return Get(Ref<void>(detail::Handle(std::move(done))));
}

absl::StatusOr<v1::ServeStatus> AskForServing() {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  internal::Control control;
  control.mutable_serve()->set_status(true);
  COVEY_ASSIGN_OR_RETURN(client::Client::Answer answer,
                         session->client().Ask(control, PatienceFor(absl::InfiniteDuration())));
  return std::move(*answer.reply.mutable_serving());
}

absl::Status CheckDeployable(const std::string& name, const detail::Construction& construction,
                             const detail::Hooks& hooks, const serve::Options& options) {
  COVEY_RETURN_IF_ERROR(CheckText("name", name));
  COVEY_RETURN_IF_ERROR(CheckApplicationName(name));
  COVEY_RETURN_IF_ERROR(CheckText("route_prefix", options.route_prefix));
  if (!options.route_prefix.empty() && !hooks.answer) {
    return absl::InvalidArgumentError(
        "route_prefix needs a public method HandleHttp, which the class does not have");
  }
  if (!options.user_config.empty() && !hooks.reconfigure) {
    return absl::InvalidArgumentError(
        "user_config needs a public method Reconfigure, which the class does not have");
  }
  if (!construction.arguments.dependencies.empty()) {
    return absl::InvalidArgumentError(
        "a Ref cannot stand for its value among a deployment's arguments; pass the value, or have "
        "the constructor take the Ref");
  }
  return absl::OkStatus();
}

// What a running replica cannot be told to change is in it, whatever the version says.
absl::StatusOr<std::string> FingerprintOf(const internal::ActorSpec& spec,
                                          const client::Payload& arguments,
                                          const std::string& version) {
  std::string fingerprint =
      absl::StrCat("C++ ", StableHash(spec.handle()), " ", spec.max_concurrency(), " ");
  if (!version.empty()) return absl::StrCat(fingerprint, "version ", version);
  COVEY_ASSIGN_OR_RETURN(const uint64_t program, ProgramHash());
  // What main does before Init may depend on its command line, of which the first word is a path
  // that differs in each run.
  const auto& words = spec.environment().program().args();
  const std::string command = absl::StrJoin(words.begin() + 1, words.end(), {"\0", 1});
  uint64_t hash = StableHash(spec.constructor().options());
  for (const absl::string_view piece : arguments.pieces) hash = StableHash(piece, hash);
  return absl::StrCat(fingerprint, program, " ", StableHash(command), " ", hash);
}

// Returns the object that has them, if they are too large for the call.
absl::StatusOr<client::Ref> AttachArguments(client::Client& client,
                                            const client::Payload& arguments,
                                            internal::Call& constructor) {
  if (client::SizeOf(arguments) <= kLargestInlineValue) {
    client::JoinPieces(arguments, *constructor.mutable_arguments());
    for (const client::Ref& ref : arguments.contained)
      ref.id().WriteTo(constructor.add_contained());
    return client::Ref();
  }
  COVEY_ASSIGN_OR_RETURN(client::Ref stored, client.Put(arguments, internal::Value::DATA));
  constructor.set_arguments_are_stored(true);
  stored.id().WriteTo(constructor.add_dependencies()->mutable_id());
  return stored;
}

absl::Status DeployAs(const std::string& name, const detail::Construction& construction,
                      const detail::Hooks& hooks, const serve::Options& options) {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  COVEY_RETURN_IF_ERROR(CheckDeployable(name, construction, hooks, options));
  internal::ServeRequest request;
  request.mutable_deploy()->set_name(name);
  request.mutable_deploy()->set_route_prefix(options.route_prefix);
  internal::DeploymentSpec& deployment = *request.mutable_deploy()->add_deployments();
  deployment.set_name(name);
  COVEY_ASSIGN_OR_RETURN(*deployment.mutable_options(), serve::ToMessage(options));

  // Since it is detached, its program goes to the cluster, which keeps it for later replicas.
  const ActorOptions each = {.cpus = options.cpus,
                             .gpus = options.gpus,
                             .memory = options.memory,
                             .resources = options.resources,
                             .detached = true,
                             .max_concurrency = options.max_concurrency};
  internal::ActorSpec& spec = *deployment.mutable_actor();
  COVEY_ASSIGN_OR_RETURN(const client::Payload arguments,
                         DescribeActor(*session, construction, each, spec));
  COVEY_ASSIGN_OR_RETURN(*deployment.mutable_fingerprint(),
                         FingerprintOf(spec, arguments, options.version));
  COVEY_ASSIGN_OR_RETURN(const client::Ref stored, AttachArguments(session->client(), arguments,
                                                                   *spec.mutable_constructor()));
  return CarryOut(std::move(request));
}

}  // namespace

absl::StatusOr<std::string> detail::Deploy(const Construction& construction, const Hooks& hooks,
                                           const serve::Options& options) {
  const std::string& class_name = construction.entry.name;
  const std::string name =
      options.name.empty() ? class_name.substr(0, class_name.find('<')) : options.name;
  COVEY_RETURN_IF_ERROR(DeployAs(name, construction, hooks, options));
  return absl::StrCat(name, "/", name);
}

absl::StatusOr<std::string> detail::FindDeployment(const std::string& name) {
  COVEY_ASSIGN_OR_RETURN(const v1::ServeStatus status, AskForServing());
  std::vector<std::string> names;
  for (const v1::ApplicationStatus& application : status.applications()) {
    if (application.name() == name) return absl::StrCat(name, "/", application.ingress());
    names.push_back(application.name());
  }
  return absl::NotFoundError(
      absl::StrCat("nothing is deployed as \"", name, "\"", DidYouMean(name, names)));
}

absl::Status serve::Start(const HttpOptions& options) {
  internal::ServeRequest request;
  COVEY_ASSIGN_OR_RETURN(*request.mutable_start(), ToMessage(options));
  return CarryOut(std::move(request));
}

absl::Status serve::Delete(const std::string& name) {
  COVEY_RETURN_IF_ERROR(CheckText("name", name));
  internal::ServeRequest request;
  request.set_remove(name);
  return CarryOut(std::move(request));
}

absl::Status serve::Shutdown() {
  internal::ServeRequest request;
  request.set_shut_down(true);
  return CarryOut(std::move(request));
}

absl::StatusOr<serve::ServeStatus> serve::Status() {
  COVEY_ASSIGN_OR_RETURN(const v1::ServeStatus status, AskForServing());
  return FromMessage(status);
}

}  // namespace covey::inline sdk
