#pragma once

#include <optional>
#include <string>

#include "common/rpc/server.h"
#include "covey/v1/serve.grpc.pb.h"
#include "head/rpc/lifecycle.h"

namespace covey::head {

// covey.v1.Serve.
class ServeService : public v1::Serve::AsyncService {
 public:
  ServeService(Shell& shell, Lifecycle& lifecycle) : shell_(shell), lifecycle_(lifecycle) {}

  void HandleOn(Server& server);

 private:
  absl::StatusOr<v1::ApplicationStatus> OnRun(v1::RunApplicationRequest& request);
  absl::StatusOr<google::protobuf::Empty> OnDelete(const v1::DeleteApplicationRequest& request);

  // Runs the experiment to its end. It is kept only if it fails, for its log.
  absl::Status Deploy(v1::SubmitRequest& deployer);

  std::optional<v1::ApplicationStatus> FindApplication(const std::string& name) const;

  Shell& shell_;
  Lifecycle& lifecycle_;
};

}  // namespace covey::head
