#include "cli/client/client.h"

#include <chrono>
#include <mutex>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/home.h"
#include "common/rpc/channel.h"
#include "common/secrets.h"
#include "common/text.h"
#include "covey/v1/access.grpc.pb.h"
#include "covey/v1/actors.grpc.pb.h"
#include "covey/v1/cluster.grpc.pb.h"
#include "covey/v1/experiments.grpc.pb.h"
#include "covey/v1/serve.grpc.pb.h"

namespace covey::cli {
namespace {

using Experiments = v1::Experiments::Stub;

// For what a head answers from memory, and for what it may have to read from its disk.
constexpr std::chrono::seconds kShortWait(5);
constexpr std::chrono::seconds kLongWait(60);

// An upload is given up only if it is slower than this.
constexpr size_t kSlowestBytesPerSecond = 100'000;

template <typename Request>
Request About(const std::string& name) {
  Request request;
  request.set_name(ToUtf8(name));
  return request;
}

// A join string with another pin is for another head.
void FollowRotation(std::string& token) {
  const std::string found = FindToken().value_or(token);
  if (JoinString::Parse(found).pin == JoinString::Parse(token).pin) token = found;
}

}  // namespace

struct Client::Shared {
  std::mutex mutex;
  Endpoint endpoint;
  std::shared_ptr<grpc::Channel> channel;
  std::set<grpc::ClientContext*> calls;
  bool cancelled = false;
};

// One call, which Cancel can reach for as long as it lasts.
class Client::Call {
 public:
  explicit Call(Shared& shared) : shared_(shared) {
    const std::lock_guard lock(shared_.mutex);
    if (shared_.endpoint.token_is_found) FollowRotation(shared_.endpoint.token);
    endpoint_ = shared_.endpoint;
    channel_ = shared_.channel;
    Authorize(context_, endpoint_.token);
    shared_.calls.insert(&context_);
    if (shared_.cancelled) context_.TryCancel();
  }

  ~Call() {
    const std::lock_guard lock(shared_.mutex);
    shared_.calls.erase(&context_);
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                 const Request& request, std::optional<std::chrono::seconds> wait) {
    if (wait) context_.set_deadline(std::chrono::system_clock::now() + *wait);
    Response response;
    COVEY_RETURN_IF_ERROR(Explain((Stub(channel_).*method)(&context_, request, &response)));
    return response;
  }

  template <typename Request, typename Response, typename OnResponse>
  absl::Status Stream(std::unique_ptr<grpc::ClientReader<Response>> (Experiments::*method)(
                          grpc::ClientContext*, const Request&),
                      const Request& request, OnResponse on_response) {
    Experiments stub(channel_);
    const auto reader = (stub.*method)(&context_, request);
    for (Response response; reader->Read(&response);) on_response(response);
    return Explain(reader->Finish());
  }

 private:
  absl::Status Explain(const grpc::Status& status) const {
    const std::string head = absl::StrCat("the head at ", endpoint_.address);
    switch (status.error_code()) {
      case grpc::UNAUTHENTICATED:
        if (absl::StartsWith(status.error_message(), "plaintext")) return FromGrpc(status);
        return absl::UnauthenticatedError(
            absl::StrCat(head, endpoint_.token.empty() ? " needs a token" : " refused the token",
                         "; set COVEY_TOKEN to the head's join string, or put that in ",
                         (HomeFolder() / "token").native()));
      case grpc::DEADLINE_EXCEEDED:
        return absl::UnavailableError(absl::StrCat(
            head, " does not answer; check that it is running and that this host can reach it"));
      case grpc::UNIMPLEMENTED:
        return absl::UnimplementedError(
            absl::StrCat("the server at ", endpoint_.address,
                         " does not know this request of Covey " COVEY_VERSION
                         "; check the address, and that `covey status` shows the same release"));
      case grpc::UNAVAILABLE:
        if (channel_->GetState(false) == GRPC_CHANNEL_READY) return FromGrpc(status);
        COVEY_RETURN_IF_ERROR(CheckTrusted(endpoint_.address, status.error_message()));
        return absl::UnavailableError(
            absl::StrCat("cannot reach ", head, " (", LastClause(status.error_message()),
                         "); check the address, or start a head there with `covey head`"));
      case grpc::CANCELLED: {
        // A head that shuts down cancels its calls too.
        const std::lock_guard lock(shared_.mutex);
        if (shared_.cancelled) return FromGrpc(status);
        return absl::UnavailableError(absl::StrCat(head, " has shut down"));
      }
      default:
        return FromGrpc(status);
    }
  }

  // gRPC's own messages go from the general to the cause: "...: Connection refused".
  static std::string LastClause(absl::string_view message) {
    const size_t colon = message.rfind(": ");
    return std::string(colon == absl::string_view::npos ? message : message.substr(colon + 2));
  }

  Shared& shared_;
  Endpoint endpoint_;
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
};

Client::Client() : shared_(std::make_unique<Shared>()) { StartGrpc(); }

Client::~Client() = default;

Endpoint Client::endpoint() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->endpoint;
}

void Client::Connect(Endpoint endpoint) {
  const std::lock_guard lock(shared_->mutex);
  shared_->channel = OpenChannel(endpoint.address, {.pin = JoinString::Parse(endpoint.token).pin});
  shared_->endpoint = std::move(endpoint);
}

void Client::Cancel() {
  const std::lock_guard lock(shared_->mutex);
  shared_->cancelled = true;
  for (grpc::ClientContext* call : shared_->calls) call->TryCancel();
}

absl::StatusOr<v1::ClusterStatus> Client::Status() {
  return Call(*shared_).Unary(&v1::Cluster::Stub::Status, google::protobuf::Empty(), kShortWait);
}

absl::StatusOr<v1::Node> Client::Drain(const std::string& node, bool wait) {
  v1::DrainRequest request;
  request.set_node(ToUtf8(node));
  request.set_no_wait(!wait);
  // Either way it waits for the worker, which may be silent for as long as the node timeout.
  return Call(*shared_).Unary(&v1::Cluster::Stub::Drain, request, std::nullopt);
}

absl::StatusOr<v1::ListActorsResponse> Client::ListActors(bool include_dead) {
  v1::ListActorsRequest request;
  request.set_include_dead(include_dead);
  return Call(*shared_).Unary(&v1::Actors::Stub::List, request, kShortWait);
}

absl::Status Client::KillActor(const std::string& actor, const std::string& name_space) {
  v1::KillActorRequest request;
  request.set_actor(ToUtf8(actor));
  request.set_name_space(ToUtf8(name_space));
  return Call(*shared_).Unary(&v1::Actors::Stub::Kill, request, kLongWait).status();
}

absl::StatusOr<v1::ExperimentStatus> Client::Submit(const v1::SubmitRequest& request) {
  const std::chrono::seconds upload(request.snapshot().archive().size() / kSlowestBytesPerSecond);
  return Call(*shared_).Unary(&Experiments::Submit, request, kLongWait + upload);
}

absl::StatusOr<v1::GetResponse> Client::Get(const std::string& name) {
  return Call(*shared_).Unary(&Experiments::Get, About<v1::GetRequest>(name), kLongWait);
}

absl::StatusOr<v1::ExperimentStatus> Client::Stop(const std::string& name, bool force) {
  auto request = About<v1::StopRequest>(name);
  request.set_force(force);
  return Call(*shared_).Unary(&Experiments::Stop, request, kLongWait);
}

absl::StatusOr<v1::ExperimentStatus> Client::Resume(const v1::ResumeRequest& request) {
  return Call(*shared_).Unary(&Experiments::Resume, request, kLongWait);
}

absl::StatusOr<std::string> Client::Why(const std::string& name, std::optional<int64_t> trial) {
  auto request = About<v1::WhyRequest>(name);
  if (trial) request.set_trial(*trial);
  COVEY_ASSIGN_OR_RETURN(const v1::WhyResponse response,
                         Call(*shared_).Unary(&Experiments::Why, request, kLongWait));
  return response.reason();
}

absl::StatusOr<v1::ListResponse> Client::List(bool active_only) {
  v1::ListRequest request;
  request.set_active_only(active_only);
  return Call(*shared_).Unary(&Experiments::List, request, active_only ? kShortWait : kLongWait);
}

absl::StatusOr<v1::ServeStatus> Client::DescribeServing() {
  return Call(*shared_).Unary(&v1::Serve::Stub::Status, google::protobuf::Empty(), kShortWait);
}

absl::StatusOr<v1::RotateTokenResponse> Client::RotateToken() {
  return Call(*shared_).Unary(&v1::Access::Stub::RotateToken, google::protobuf::Empty(), kLongWait);
}

absl::Status Client::DeleteApplication(const std::string& name) {
  const auto request = About<v1::DeleteApplicationRequest>(name);
  return Call(*shared_).Unary(&v1::Serve::Stub::Delete, request, std::nullopt).status();
}

absl::Status Client::Watch(const std::string& name,
                           absl::FunctionRef<void(const v1::ExperimentStatus&)> on_status) {
  return Call(*shared_).Stream(&Experiments::Watch, About<v1::WatchRequest>(name), on_status);
}

absl::Status Client::ListTrials(const std::string& name,
                                absl::FunctionRef<void(const v1::Trial&)> on_trial) {
  return Call(*shared_).Stream(&Experiments::ListTrials, About<v1::ListTrialsRequest>(name),
                               [&](const v1::ListTrialsResponse& page) {
                                 for (const v1::Trial& trial : page.trials()) on_trial(trial);
                               });
}

absl::Status Client::ReadLogs(const v1::ReadLogsRequest& request,
                              absl::FunctionRef<void(const v1::LogChunk&)> on_chunk) {
  return Call(*shared_).Stream(&Experiments::ReadLogs, request, on_chunk);
}

}  // namespace covey::cli
