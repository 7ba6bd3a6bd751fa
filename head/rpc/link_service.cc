#include "head/rpc/link_service.h"

#include <fcntl.h>

#include <functional>
#include <future>

#include <spdlog/spdlog.h>

#include "common/archive.h"
#include "common/rpc/link_headers.h"
#include "head/store/uploads.h"

namespace covey::head {
namespace {

// A worker need not know its own address: it leaves the host out.
void FillInHost(internal::NodeInfo& node, const Call& call) {
  if (absl::StatusOr<Address> address = ParseAddress(node.address(), 0);
      address.ok() && address->IsWildcard()) {
    address->host = call.PeerHost();
    node.set_address(address->ToString());
  }
}

// The experiment in which a lease counts.
absl::StatusOr<const Experiment*> ExperimentOf(const Core& core, LeaseId lease) {
  for (const auto& [folder, experiment] : core.experiments()) {
    if (experiment->FindTrial(lease)) return experiment.get();
  }
  return absl::NotFoundError("the lease no longer counts");
}

// Calls a function on the fiber's loop, where it may wait, while the calling thread blocks.
using OnLoop = absl::FunctionRef<absl::Status(absl::FunctionRef<absl::Status()>)>;

// Runs `work`, which blocks both on a disk and on a call's stream. It gets a thread of its own,
// since in a pool a few stalled peers would hold up all others.
absl::Status Transfer(absl::FunctionRef<absl::Status(OnLoop)> work) {
  Loop& loop = Loop::Current();
  FiberGroup steps;
  const auto on_loop = [&](absl::FunctionRef<absl::Status()> step) {
    std::packaged_task<absl::Status()> task(step);
    std::future<absl::Status> result = task.get_future();
    loop.Post([&steps, task = std::move(task)]() mutable { steps.Spawn(std::move(task)); });
    return result.get();
  };
  return ThreadPool(1).Run([&] { return work(on_loop); });
}

}  // namespace

void LinkService::HandleOn(Server& server, const Address& address) {
  listens_everywhere_ = address.IsWildcard();
  using Self = LinkService;
  server.Handle(*this, &Self::RequestJoin, std::bind_front(&Self::OnJoin, this));
  server.Handle(*this, &Self::RequestFetchSnapshot, std::bind_front(&Self::OnFetchSnapshot, this));
  server.Handle(*this, &Self::RequestStoreFiles, std::bind_front(&Self::OnStoreFiles, this));
  server.Handle(*this, &Self::RequestFetchCheckpoint,
                std::bind_front(&Self::OnFetchCheckpoint, this));
  server.Handle(*this, &Self::RequestStoreBlob, std::bind_front(&Self::OnStoreBlob, this));
  server.Handle(*this, &Self::RequestFetchBlob, std::bind_front(&Self::OnFetchBlob, this));
  server.Handle(*this, &Self::RequestAsk, [this](internal::ExperimentCall& call) {
    return absl::StatusOr<internal::ExperimentAnswer>(calls_.Ask(call));
  });
}

absl::Status LinkService::OnJoin(DuplexCall<internal::WorkerMessage, internal::HeadMessage>& call) {
  if (listens_everywhere_) call.AddHeader(kListensEverywhereHeader, "yes");
  Outlet outlet = {.close = [&call] { call.Cancel(); }};
  const LinkId link = shell_.Attach(outlet);
  AccessService::Holder holder(access_, outlet);
  bool reading = true;
  FiberGroup writer;
  writer.Spawn([&] {
    while (outlet.filled.Wait() && reading) {
      for (const internal::HeadMessage& message : std::exchange(outlet.messages, {})) {
        const std::optional<internal::HeadMessage> credentials = holder.Before(message);
        if ((credentials && !call.Write(*credentials)) || !call.Write(message)) return;
      }
    }
  });

  absl::Status status;
  internal::WorkerMessage message;
  while (status.ok() && call.Read(message)) {
    if (holder.Take(message)) continue;
    if (message.has_hello()) FillInHost(*message.mutable_hello()->mutable_node(), call);
    status = shell_.Change().cluster().OnMessage(link, message);
    Yield();  // A read costs a system call, which need not delay the commit.
  }
  shell_.Detach(link);
  reading = false;
  outlet.filled.Notify();
  writer.Join();
  return status;
}

absl::Status LinkService::OnFetchSnapshot(const internal::FetchSnapshotRequest& request,
                                          WriteCall<v1::Snapshot>& call) {
  const Core::Experiments& experiments = shell_.core().experiments();
  const auto found = std::ranges::find(experiments, request.snapshot_id(), [](const auto& entry) {
    return entry.second->record().snapshot_id();
  });
  if (found == experiments.end()) return absl::NotFoundError("its experiment has ended");
  v1::Snapshot piece;
  *piece.mutable_origin() = found->second->record().origin();
  const std::string folder = found->first;

  const absl::StatusOr<Fd> file =
      pool_.Run([&] { return OpenFile(SnapshotPath(folder), O_RDONLY); });
  if (!file.ok()) {
    // The fault is not the worker's. It tries again, until it is told to stop.
    if (!MayPass(file.status())) shell_.Abandon(folder, file.status());
    return absl::UnavailableError(file.status().message());
  }
  while (true) {
    COVEY_ASSIGN_OR_RETURN(*piece.mutable_archive(),
                           pool_.Run([&] { return ReadUpTo(file->get(), kTransferChunk); }));
    if (!call.Write(piece)) return absl::CancelledError();
    if (piece.archive().size() < kTransferChunk) return absl::OkStatus();
    piece.clear_origin();
  }
}

absl::StatusOr<LinkService::Empty> LinkService::OnStoreFiles(
    ReadCall<internal::FilesChunk, Empty>& call) {
  internal::FilesChunk chunk;
  if (!call.Read(chunk)) return absl::CancelledError();
  const LeaseId lease{chunk.lease()};
  COVEY_ASSIGN_OR_RETURN(const Experiment* experiment, ExperimentOf(shell_.core(), lease));
  const fs::path folder = experiment->key().folder;
  UploadKind kind = UploadKind::kCheckpoint;
  std::string path = IncomingPath(lease, chunk.upload());
  if (chunk.upload() == 0) {
    const bool of_function = experiment->record().experiment().has_function();
    kind = of_function ? UploadKind::kFilesOfFunction : UploadKind::kFilesOfCommand;
    path = FilesPath(*experiment->FindTrial(lease));
  }

  const auto read = [&] { return call.Read(chunk) ? absl::OkStatus() : absl::CancelledError(); };
  // An archive can end before its stream does.
  const auto conclude = [&] {
    while (!chunk.last()) COVEY_RETURN_IF_ERROR(read());
    return ExperimentOf(shell_.core(), lease).status();
  };
  const auto store = [&](OnLoop on_loop) {
    bool used = false;
    const auto next = [&]() -> absl::StatusOr<absl::string_view> {
      while (std::exchange(used, true) || chunk.data().empty()) {
        if (chunk.last()) return absl::string_view();
        COVEY_RETURN_IF_ERROR(on_loop(read));
        used = false;
      }
      return absl::string_view(chunk.data());
    };
    return StoreUpload(next, kind, folder, path, [&] { return on_loop(conclude); });
  };
  absl::Status status = Transfer(store);
  if (kind == UploadKind::kCheckpoint) shell_.folders().OnCheckpoint(folder, status);
  if (status.ok()) return Empty();
  return status;
}

absl::Status LinkService::OnFetchCheckpoint(const internal::FetchCheckpointRequest& request,
                                            WriteCall<internal::FilesChunk>& call) {
  const LeaseId lease{request.lease()};
  COVEY_ASSIGN_OR_RETURN(const Experiment* experiment, ExperimentOf(shell_.core(), lease));
  const std::string* start = experiment->StartingCheckpoint(lease);
  if (!start || !LeadsDown(*start)) return absl::DataLossError("the lease has no checkpoint");
  const fs::path path = fs::path(experiment->key().folder) / *start;

  internal::FilesChunk chunk;
  const auto write = [&] { return call.Write(chunk) ? absl::OkStatus() : absl::CancelledError(); };
  const absl::Status status = Transfer([&](OnLoop on_loop) -> absl::Status {
    COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> paths, ListTree(path, kCheckpointLimits));
    const auto send = [&](absl::string_view piece) {
      chunk.mutable_data()->assign(piece.data(), piece.size());
      return on_loop(write);
    };
    return PackArchive(path, paths, send, Compression::kNone);
  });
  if (MayPass(status)) return absl::UnavailableError(status.message());
  if (!status.ok()) return absl::DataLossError(status.message());
  chunk.clear_data();
  chunk.set_last(true);
  return write();
}

absl::StatusOr<LinkService::Empty> LinkService::OnStoreBlob(
    ReadCall<internal::BlobPiece, Empty>& call) {
  internal::BlobPiece piece;
  if (!call.Read(piece)) return absl::CancelledError();
  const ObjectId object = ObjectId::Of(piece.object());
  const BlobId blob = BlobId::Of(piece.blob());
  const std::optional<uint64_t> size = shell_.Change().objects().SizeIfWanted(object, blob);
  if (!size) return Empty();

  const auto read = [&] { return call.Read(piece) ? absl::OkStatus() : absl::CancelledError(); };
  fs::path staged;
  absl::Status status = Transfer([&](OnLoop on_loop) -> absl::Status {
    bool used = false;
    const auto next = [&]() -> absl::StatusOr<absl::string_view> {
      if (std::exchange(used, true)) COVEY_RETURN_IF_ERROR(on_loop(read));
      return absl::string_view(piece.data());
    };
    COVEY_ASSIGN_OR_RETURN(staged, shell_.blobs().folder().Stage(*size, next));
    return absl::OkStatus();
  });
  if (status.ok()) status = shell_.blobs().Add(object, blob, staged);
  if (status.ok()) return Empty();
  if (absl::IsCancelled(status)) return status;
  spdlog::warn("cannot store object {}: {}", object.Hex(), std::string(status.message()));
  // The disk's own code might be taken for that of a broken link.
  return absl::AbortedError(status.message());
}

absl::Status LinkService::OnFetchBlob(const internal::Id& blob,
                                      WriteCall<internal::BlobPiece>& call) {
  COVEY_ASSIGN_OR_RETURN(const Fd file,
                         pool_.Run([&] { return shell_.blobs().folder().Open(BlobId::Of(blob)); }));
  internal::BlobPiece piece;
  do {
    COVEY_ASSIGN_OR_RETURN(*piece.mutable_data(),
                           pool_.Run([&] { return ReadUpTo(file.get(), kTransferChunk); }));
    if (!call.Write(piece)) return absl::CancelledError();
  } while (piece.data().size() == kTransferChunk);
  return absl::OkStatus();
}

}  // namespace covey::head
