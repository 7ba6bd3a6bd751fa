#include "common/rpc/server.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/descriptor.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>

#include "common/rpc/port.h"
#include "common/thread_pool.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace covey {

namespace health = grpc::health::v1;

// A call has up to two stacks, and each of those is two of the 65,530 mappings that Linux usually
// allows a process.
constexpr int kMostCalls = 12'000;

// No one client takes them all. It is told the number, and holds its other calls back.
constexpr int kMostCallsOnAConnection = 4096;

// Reflection is gRPC's own, and takes a thread for each call.
constexpr int kMostReflectionThreads = 256;

bool Call::Sleep(Instant deadline) {
  if (!over_.done) over_.event.Wait(deadline);
  return !over_.done;
}

std::string Call::PeerHost() const {
  // "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000".
  const std::string peer = absl::StrReplaceAll(context_.peer(), {{"%5B", "["}, {"%5D", "]"}});
  return ParseAddress(peer.substr(peer.find(':') + 1), 0).value_or(Address()).host;
}

class Server::Health : public health::Health::AsyncService {
 public:
  void HandleOn(Server& server) {
    server.Handle(*this, &Health::RequestCheck,
                  [](const health::HealthCheckRequest& request) -> absl::StatusOr<Response> {
                    Response response = Answer(request);
                    if (response.status() == Response::SERVING) return response;
                    return absl::NotFoundError("there is no such service");
                  });
    server.Handle(*this, &Health::RequestWatch,
                  [](const health::HealthCheckRequest& request, WriteCall<Response>& call) {
                    if (call.Write(Answer(request))) call.Sleep(kNever);
                    return absl::OkStatus();
                  });
  }

 private:
  using Response = health::HealthCheckResponse;

  static Response Answer(const health::HealthCheckRequest& request) {
    const bool known =
        request.service().empty() ||
        google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(request.service());
    Response response;
    response.set_status(known ? Response::SERVING : Response::SERVICE_UNKNOWN);
    return response;
  }
};

Server::Server() : health_(std::make_unique<Health>()) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Listen(
    const Address& address, const std::shared_ptr<const Keyring>& keyring,
    const std::vector<grpc::Service*>& services, std::optional<Duration> ping_every) {
  std::unique_ptr<Server> server(new Server());
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  absl::StatusOr<std::unique_ptr<Port>> port =
      Port::Open(address, keyring, ping_every.value_or(kUsualPatience), builder);
  COVEY_RETURN_IF_ERROR(WithContext(port.status(), "cannot listen on " + address.ToString()));
  server->listener_ = *std::move(port);
  server->port_ = server->listener_->number();
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  if (ping_every) {
    const int interval_ms = ToMillis(*ping_every);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, interval_ms);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, interval_ms);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  builder.SetMaxReceiveMessageSize(kLargestMessage);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostCallsOnAConnection);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostReflectionThreads));
  builder.RegisterService(server->health_.get());
  for (grpc::Service* service : services) builder.RegisterService(service);
  server->queue_.emplace(builder.AddCompletionQueue());
  server->server_ = builder.BuildAndStart();
  if (!server->server_) return absl::InternalError("gRPC cannot start its server");
  server->health_->HandleOn(*server);
  return server;
}

Server::~Server() { Stop(); }

absl::Status Server::CheckRoom() const {
  if (calls_ < kMostCalls) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(kDaemonIsFull, "it serves at most ", kMostCalls,
                                             " calls at once; try again later"));
}

absl::Status Server::MoveTo(const std::string& host) {
  return WithContext(listener_->MoveTo(host),
                     "cannot listen on " + Address{host, port_}.ToString());
}

void Server::ShareWithHttp(std::function<void(AcceptedSocket, bool is_tls)> take) {
  listener_->ShareWithHttp(std::move(take));
}

void Server::Stop() {
  if (!server_ || std::exchange(stopping_, true)) return;
  listener_.reset();
  // Shutdown returns only once the handlers have, so the loop must run meanwhile.
  ThreadPool(1).Run([this] { server_->Shutdown(std::chrono::system_clock::now()); });
  fibers_.Join();
}

}  // namespace covey
