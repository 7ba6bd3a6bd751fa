#pragma once

#include <memory>
#include <optional>
#include <string>

#include <absl/functional/function_ref.h>

#include "common/status.h"
#include "covey/v1/access.pb.h"
#include "covey/v1/actors.pb.h"
#include "covey/v1/cluster.pb.h"
#include "covey/v1/experiments.pb.h"
#include "covey/v1/serve.pb.h"

namespace covey::cli {

struct Endpoint {
  std::string address;

  // Empty if the user has none. The head is still called, to tell its refusal from its absence.
  std::string token;

  // The token is FindToken's, and is looked up again for each call, since it may be rotated.
  bool token_is_found = false;
};

// The public API of one head: see proto/covey/v1. Calls block, and any thread may make them.
//
// An error is ready to show. UNAVAILABLE means that the head could not be reached or did not answer
// in time, and that the call may or may not have taken effect.
class Client {
 public:
  // Starts gRPC, and with it threads.
  Client();
  ~Client();

  Endpoint endpoint() const;

  // Says where later calls go. It must come before the first, and does not wait.
  void Connect(Endpoint endpoint);

  // Ends the calls in progress, and all later ones, with CANCELLED.
  void Cancel();

  absl::StatusOr<v1::ClusterStatus> Status();
  absl::StatusOr<v1::ListActorsResponse> ListActors(bool include_dead);
  absl::Status KillActor(const std::string& actor, const std::string& name_space);
  absl::StatusOr<v1::ExperimentStatus> Submit(const v1::SubmitRequest& request);
  absl::StatusOr<v1::GetResponse> Get(const std::string& name);
  absl::StatusOr<v1::ExperimentStatus> Stop(const std::string& name, bool force);
  absl::StatusOr<v1::ExperimentStatus> Resume(const v1::ResumeRequest& request);
  absl::StatusOr<std::string> Why(const std::string& name, std::optional<int64_t> trial);
  absl::StatusOr<v1::ListResponse> List(bool active_only);
  absl::StatusOr<v1::ServeStatus> DescribeServing();
  absl::StatusOr<v1::RotateTokenResponse> RotateToken();

  // It has no deadline, since replicas may take long to finish their requests.
  absl::Status DeleteApplication(const std::string& name);

  // It has no deadline, since a worker may be slow to confirm, and its trials to save.
  absl::StatusOr<v1::Node> Drain(const std::string& node, bool wait);

  // These call back on the calling thread, and have no deadline.
  absl::Status Watch(const std::string& name,
                     absl::FunctionRef<void(const v1::ExperimentStatus&)> on_status);
  absl::Status ListTrials(const std::string& name,
                          absl::FunctionRef<void(const v1::Trial&)> on_trial);
  absl::Status ReadLogs(const v1::ReadLogsRequest& request,
                        absl::FunctionRef<void(const v1::LogChunk&)> on_chunk);

 private:
  struct Shared;
  class Call;

  std::unique_ptr<Shared> shared_;
};

}  // namespace covey::cli
