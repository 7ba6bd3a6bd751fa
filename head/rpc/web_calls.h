#pragma once

#include <string>

#include "head/rpc/experiments_service.h"
#include "head/web/source.h"

namespace covey::head {

// The answer of covey.v1.Cluster.Status. It does not wait.
v1::ClusterStatus DescribeHead(Shell& shell);

// Gives the web server the answers that the gRPC services give.
class WebCalls final : public WebSource {
 public:
  WebCalls(Shell& shell, Lifecycle& lifecycle, ExperimentCalls& calls,
           ExperimentsService& experiments)
      : shell_(shell), lifecycle_(lifecycle), calls_(calls), experiments_(experiments) {}

  absl::StatusOr<v1::ClusterStatus> DescribeCluster() override { return DescribeHead(shell_); }

  absl::StatusOr<v1::ServeStatus> DescribeServing() override {
    return shell_.core().DescribeServing();
  }

  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request) override {
    return experiments_.OnList(request);
  }

  absl::StatusOr<v1::GetResponse> Get(const v1::GetRequest& request) override {
    return calls_.Get(request);
  }

  absl::StatusOr<v1::WhyResponse> Why(const v1::WhyRequest& request) override {
    return experiments_.OnWhy(request);
  }

  absl::StatusOr<v1::ExperimentStatus> Stop(const v1::StopRequest& request) override {
    return lifecycle_.Stop(request);
  }

  absl::StatusOr<v1::ExperimentStatus> Resume(const v1::ResumeRequest& request) override {
    return lifecycle_.Resume(request, /*program=*/nullptr);
  }

  absl::StatusOr<std::string> FolderOf(const std::string& name) override;

 private:
  Shell& shell_;
  Lifecycle& lifecycle_;
  ExperimentCalls& calls_;
  ExperimentsService& experiments_;
};

}  // namespace covey::head
