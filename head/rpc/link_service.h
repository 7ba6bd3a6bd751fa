#pragma once

#include "common/rpc/server.h"
#include "covey/internal/link_service.grpc.pb.h"
#include "head/rpc/experiment_calls.h"

namespace covey::head {

// covey.internal.Link: the head's end of its workers' connections.
class LinkService : public internal::Link::AsyncService {
 public:
  LinkService(Shell& shell, ExperimentCalls& calls) : shell_(shell), calls_(calls) {}

  void HandleOn(Server& server);

 private:
  using Empty = google::protobuf::Empty;

  absl::Status OnJoin(DuplexCall<internal::WorkerMessage, internal::HeadMessage>& call);
  absl::Status OnFetchSnapshot(const internal::FetchSnapshotRequest& request,
                               WriteCall<v1::Snapshot>& call);
  absl::StatusOr<Empty> OnStoreFiles(ReadCall<internal::FilesChunk, Empty>& call);
  absl::Status OnFetchCheckpoint(const internal::FetchCheckpointRequest& request,
                                 WriteCall<internal::FilesChunk>& call);

  Shell& shell_;
  ExperimentCalls& calls_;

  // Apart from the shell's, so that snapshots delay no answer.
  ThreadPool pool_{4};
};

}  // namespace covey::head
