#include "head/rpc/daemon.h"

#include <functional>

#include "common/text.h"
#include "covey/v1/actors.grpc.pb.h"
#include "covey/v1/cluster.grpc.pb.h"
#include "head/cluster/cluster_status.h"
#include "head/rpc/access_service.h"
#include "head/rpc/experiments_service.h"
#include "head/rpc/link_service.h"
#include "head/rpc/serve_service.h"
#include "head/rpc/web_calls.h"
#include "head/web/web_server.h"

namespace covey::head {
namespace {

// covey.v1.Cluster. It answers from the core alone, so it works while the disk does not.
class ClusterService : public v1::Cluster::AsyncService {
 public:
  explicit ClusterService(Shell& shell) : shell_(shell) {}

  void HandleOn(Server& server) {
    using Empty = google::protobuf::Empty;
    server.Handle(*this, &ClusterService::RequestClusterResources,
                  [this](Empty&) { return Table(TotalResources(shell_.core().cluster())); });
    server.Handle(*this, &ClusterService::RequestAvailableResources, [this](Empty&) {
      return Table(head::AvailableResources(shell_.core().cluster()));
    });
    server.Handle(*this, &ClusterService::RequestStatus, [this](Empty&) {
      return absl::StatusOr<v1::ClusterStatus>(DescribeHead(shell_));
    });
    server.Handle(*this, &ClusterService::RequestDrain,
                  [this](v1::DrainRequest& request) { return OnDrain(request); });
  }

 private:
  absl::StatusOr<v1::Node> OnDrain(const v1::DrainRequest& request) {
    COVEY_ASSIGN_OR_RETURN(const NodeId id, shell_.Change().cluster().Drain(request.node()));
    const Cluster& cluster = shell_.core().cluster();
    // The order is not stored, so only the worker's word that it drains outlasts this head.
    const auto must_wait = [&] {
      const Node* live = cluster.members().FindLive(id);
      return live && !(request.no_wait() && live->draining);
    };
    while (must_wait()) {
      // No order leaves the head meanwhile.
      COVEY_RETURN_IF_ERROR(WithContext(shell_.storage_status(),
                                        "the node drains once the head can write to its disk"));
      if (!shell_.AwaitChange(kNever)) {
        return absl::UnavailableError("the head is shutting down; ask the next one again");
      }
    }
    const auto node = cluster.members().nodes().find(id);
    if (node == cluster.members().nodes().end()) return absl::NotFoundError("the node has gone");
    v1::Node described = DescribeNode(cluster, node->second);
    if (!node->second.draining) {
      described.mutable_state_reason()->append(
          "; it never confirmed the order, so drain it again if it returns");
    }
    return described;
  }

  static absl::StatusOr<v1::ResourceTable> Table(ResourceMap resources) {
    v1::ResourceTable table;
    *table.mutable_resources() = std::move(resources);
    return table;
  }

  Shell& shell_;
};

// covey.v1.Actors.
class ActorsService : public v1::Actors::AsyncService {
 public:
  explicit ActorsService(Shell& shell) : shell_(shell) {}

  void HandleOn(Server& server) {
    server.Handle(*this, &ActorsService::RequestList, [this](v1::ListActorsRequest& request) {
      return absl::StatusOr<v1::ListActorsResponse>(shell_.core().ListActors(request));
    });
    server.Handle(*this, &ActorsService::RequestKill,
                  [this](v1::KillActorRequest& request) { return OnKill(request); });
  }

 private:
  absl::StatusOr<google::protobuf::Empty> OnKill(const v1::KillActorRequest& request) {
    COVEY_RETURN_IF_ERROR(shell_.Change().KillActor(request));
    COVEY_RETURN_IF_ERROR(shell_.Commit());
    return google::protobuf::Empty();
  }

  Shell& shell_;
};

class HeadDaemon final : public Daemon {
 public:
  explicit HeadDaemon(std::unique_ptr<Shell> shell) : shell_(std::move(shell)) {}

  // The server waits for its calls, and Follow may have long to go.
  ~HeadDaemon() override { shell_->EndWaits(); }

  absl::Status Listen(const DaemonOptions& options) {
    COVEY_RETURN_IF_ERROR(access_.Open(options));
    COVEY_ASSIGN_OR_RETURN(
        server_, Server::Listen(options.listen, access_.keyring(),
                                {&access_, &cluster_, &actors_, &experiments_, &serve_, &link_}));
    access_.HandleOn(*server_);
    cluster_.HandleOn(*server_);
    actors_.HandleOn(*server_);
    experiments_.HandleOn(*server_);
    serve_.HandleOn(*server_);
    link_.HandleOn(*server_, options.listen);
    if (options.autoscaler) {
      shell_->BeginAutoscaling(options.autoscaler->AddressFor({options.listen.host, port()}));
    }
    server_->ShareWithHttp(std::bind_front(&WebServer::Adopt, web_.get()));
    return absl::OkStatus();
  }

  int port() const override { return server_->port(); }

 private:
  std::unique_ptr<Shell> shell_;
  AccessService access_{*shell_};
  ClusterService cluster_{*shell_};
  ActorsService actors_{*shell_};
  Lifecycle lifecycle_{*shell_};
  ExperimentCalls calls_{*shell_, lifecycle_};
  ExperimentsService experiments_{*shell_, lifecycle_, calls_};
  ServeService serve_{*shell_, lifecycle_};
  LinkService link_{*shell_, calls_, access_};
  WebCalls web_calls_{*shell_, lifecycle_, calls_, experiments_};
  std::unique_ptr<WebServer> web_ = WebServer::Create(web_calls_, access_.keyring());
  std::unique_ptr<Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(const DaemonOptions& options) {
  RaiseDescriptorLimit();
  COVEY_ASSIGN_OR_RETURN(std::unique_ptr<Shell> shell, Shell::Open(options));
  auto daemon = std::make_unique<HeadDaemon>(std::move(shell));
  COVEY_RETURN_IF_ERROR(daemon->Listen(options));
  return daemon;
}

}  // namespace covey::head
