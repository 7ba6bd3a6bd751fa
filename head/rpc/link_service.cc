#include "head/rpc/link_service.h"

#include <fcntl.h>

#include <functional>

#include <absl/cleanup/cleanup.h>

#include "common/archive.h"
#include "common/home.h"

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

// Where the files of a lease go, if it still counts.
std::optional<fs::path> FilesFolder(const Core& core, LeaseId lease) {
  for (const auto& [folder, experiment] : core.experiments()) {
    if (const v1::Trial* trial = experiment->FindTrial(lease)) {
      return fs::path(folder) / FilesPath(trial->id(), trial->attempts());
    }
  }
  return std::nullopt;
}

// The files appear all at once, in place of those of an earlier try.
absl::Status InstallFiles(const fs::path& staging, const fs::path& folder) {
  COVEY_RETURN_IF_ERROR(UnpackArchive(staging / "archive", staging / "files", kKeptFileLimits));
  std::error_code error;
  fs::remove_all(folder, error);
  fs::rename(staging / "files", folder, error);
  return absl::ErrnoToStatus(error.value(), "cannot create " + folder.native());
}

}  // namespace

void LinkService::HandleOn(Server& server) {
  using Self = LinkService;
  server.Handle(*this, &Self::RequestJoin, std::bind_front(&Self::OnJoin, this));
  server.Handle(*this, &Self::RequestFetchSnapshot, std::bind_front(&Self::OnFetchSnapshot, this));
  server.Handle(*this, &Self::RequestStoreFiles, std::bind_front(&Self::OnStoreFiles, this));
}

absl::Status LinkService::OnJoin(DuplexCall<internal::WorkerMessage, internal::HeadMessage>& call) {
  Outlet outlet = {.close = [&call] { call.Cancel(); }};
  const LinkId link = shell_.Attach(outlet);
  bool reading = true;
  FiberGroup writer;
  writer.Spawn([&] {
    while (outlet.filled.Wait() && reading) {
      for (const internal::HeadMessage& message : std::exchange(outlet.messages, {})) {
        if (!call.Write(message)) return;
      }
    }
  });

  absl::Status status;
  internal::WorkerMessage message;
  while (status.ok() && call.Read(message)) {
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
  const std::optional<fs::path> folder = FilesFolder(shell_.core(), LeaseId{chunk.lease()});
  if (!folder) return absl::NotFoundError("the lease no longer counts");

  const fs::path staging = UploadsPath(folder->parent_path().parent_path()) / RandomKey();
  const absl::Cleanup remove_staging = [&] {
    std::error_code ignored;
    pool_.Run([&] { fs::remove_all(staging, ignored); });
  };
  COVEY_ASSIGN_OR_RETURN(const Fd archive, pool_.Run([&]() -> absl::StatusOr<Fd> {
    COVEY_RETURN_IF_ERROR(MakeFolders(staging));
    return OpenFile(staging / "archive", O_WRONLY | O_CREAT);
  }));
  do {
    COVEY_RETURN_IF_ERROR(pool_.Run([&] { return WriteAll(archive.get(), chunk.data()); }));
  } while (!chunk.last() && call.Read(chunk));
  if (!chunk.last()) return absl::CancelledError();
  COVEY_RETURN_IF_ERROR(pool_.Run([&] { return InstallFiles(staging, *folder); }));
  return Empty();
}

}  // namespace covey::head
