#pragma once

#include "common/rpc/server.h"
#include "covey/internal/link_service.grpc.pb.h"
#include "head/rpc/access_service.h"
#include "head/rpc/experiment_calls.h"

namespace covey::head {

// covey.internal.Link: the head's end of its workers' connections.
class LinkService : public internal::Link::AsyncService {
 public:
  LinkService(Shell& shell, ExperimentCalls& calls, AccessService& access)
      : shell_(shell), calls_(calls), access_(access) {}

  // The server listens on `address`.
  void HandleOn(Server& server, const Address& address);

 private:
  using Empty = google::protobuf::Empty;

  absl::Status OnJoin(DuplexCall<internal::WorkerMessage, internal::HeadMessage>& call);
  absl::Status OnFetchSnapshot(const internal::FetchSnapshotRequest& request,
                               WriteCall<v1::Snapshot>& call);
  absl::StatusOr<Empty> OnStoreFiles(ReadCall<internal::FilesChunk, Empty>& call);
  absl::Status OnFetchCheckpoint(const internal::FetchCheckpointRequest& request,
                                 WriteCall<internal::FilesChunk>& call);
  absl::StatusOr<Empty> OnStoreBlob(ReadCall<internal::BlobPiece, Empty>& call);
  absl::Status OnFetchBlob(const internal::Id& blob, WriteCall<internal::BlobPiece>& call);

  Shell& shell_;
  ExperimentCalls& calls_;
  AccessService& access_;
  bool listens_everywhere_ = false;

  // Apart from the shell's, so that snapshots and blobs delay no answer.
  ThreadPool pool_{4};
};

}  // namespace covey::head
