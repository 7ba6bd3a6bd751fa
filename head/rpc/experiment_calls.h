#pragma once

#include "covey/internal/tuning.pb.h"
#include "head/rpc/lifecycle.h"

namespace covey::head {

// With Lifecycle, the calls that come both through covey.v1.Experiments and, from user processes,
// through Link.Ask. Each method waits, and is the call of the same name. Used on the shell's loop.
class ExperimentCalls {
 public:
  ExperimentCalls(Shell& shell, Lifecycle& lifecycle) : shell_(shell), lifecycle_(lifecycle) {}

  absl::StatusOr<v1::GetResponse> Get(const v1::GetRequest& request);
  absl::StatusOr<v1::ListReportsResponse> ListReports(const v1::ListReportsRequest& request);
  absl::StatusOr<v1::ReadFilesResponse> ReadFiles(const v1::ReadFilesRequest& request);
  absl::StatusOr<v1::FollowResponse> Follow(const v1::FollowRequest& request);
  absl::StatusOr<v1::SteerResponse> Steer(const v1::SteerRequest& request);

  // The page that starts at `first`. Empty at the end.
  absl::StatusOr<v1::ListTrialsResponse> ListTrials(const ExperimentKey& key, int64_t first);

  internal::ExperimentAnswer Ask(internal::ExperimentCall& call);

 private:
  absl::Status Answer(internal::ExperimentCall& call, internal::ExperimentAnswer& answer);

  // These fill in a response that has the client's cursor.
  absl::Status FollowRunning(const Experiment& experiment, v1::FollowResponse& response);
  absl::Status FollowStored(const ExperimentKey& key, Instant deadline,
                            v1::FollowResponse& response);

  Shell& shell_;
  Lifecycle& lifecycle_;
};

}  // namespace covey::head
