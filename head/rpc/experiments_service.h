#pragma once

#include "common/rpc/server.h"
#include "covey/v1/experiments.grpc.pb.h"
#include "head/rpc/experiment_calls.h"

namespace covey::head {

// covey.v1.Experiments.
class ExperimentsService : public v1::Experiments::AsyncService {
 public:
  ExperimentsService(Shell& shell, Lifecycle& lifecycle, ExperimentCalls& calls)
      : shell_(shell), lifecycle_(lifecycle), calls_(calls) {}

  void HandleOn(Server& server);

  // The dashboard asks these too.
  absl::StatusOr<v1::ListResponse> OnList(const v1::ListRequest& request);
  absl::StatusOr<v1::WhyResponse> OnWhy(const v1::WhyRequest& request);

 private:
  absl::Status OnWatch(const v1::WatchRequest& request, WriteCall<v1::ExperimentStatus>& call);
  absl::Status OnListTrials(const v1::ListTrialsRequest& request,
                            WriteCall<v1::ListTrialsResponse>& call);
  absl::Status OnReadLogs(const v1::ReadLogsRequest& request, WriteCall<v1::LogChunk>& call);

  // Empty if the experiment may yet have that trial. NOT_FOUND if it never will.
  absl::StatusOr<std::optional<v1::Trial>> FindTrial(const ExperimentKey& key,
                                                     const v1::ExperimentStatus& status,
                                                     int64_t id);

  Shell& shell_;
  Lifecycle& lifecycle_;
  ExperimentCalls& calls_;
};

}  // namespace covey::head
