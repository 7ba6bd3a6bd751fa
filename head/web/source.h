#pragma once

#include <string>

#include "common/status.h"
#include "covey/v1/cluster.pb.h"
#include "covey/v1/experiments.pb.h"
#include "covey/v1/serve.pb.h"

namespace covey::head {

// What the web server asks of a head. Each method is the call of the same name in covey.v1, is
// called on a fiber of the server's loop, and may wait.
class WebSource {
 public:
  virtual ~WebSource() = default;

  virtual absl::StatusOr<v1::ClusterStatus> DescribeCluster() = 0;
  virtual absl::StatusOr<v1::ServeStatus> DescribeServing() = 0;
  virtual absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request) = 0;
  virtual absl::StatusOr<v1::GetResponse> Get(const v1::GetRequest& request) = 0;
  virtual absl::StatusOr<v1::WhyResponse> Why(const v1::WhyRequest& request) = 0;
  virtual absl::StatusOr<v1::ExperimentStatus> Stop(const v1::StopRequest& request) = 0;
  virtual absl::StatusOr<v1::ExperimentStatus> Resume(const v1::ResumeRequest& request) = 0;

  // An experiment's folder on this host, which the server reads itself. It has all that the other
  // calls have told of so far.
  virtual absl::StatusOr<std::string> FolderOf(const std::string& name) = 0;
};

}  // namespace covey::head
