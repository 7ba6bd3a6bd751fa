#include "worker/link/head_link.h"

#include <fcntl.h>

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include "common/rpc/server.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "covey/internal/link_service.grpc.pb.h"
#include "worker/link/grpc_peer_links.h"

namespace covey::worker {
namespace {

// Whatever cut a transfer short, the head may be there for another try. gRPC has no code of its
// own for a stream whose connection closed under it.
absl::Status AsTransferResult(const absl::Status& status) {
  const bool cut_short = absl::IsCancelled(status) || absl::IsUnauthenticated(status) ||
                         (absl::IsUnknown(status) && status.message() == "Stream removed");
  return cut_short ? absl::UnavailableError(status.message()) : status;
}

class GrpcHeadLink final : public HeadLink {
 public:
  PeerLinks& peers() override { return peers_; }

  absl::StatusOr<int> Listen(const Address& address, const std::string& token) override {
    COVEY_ASSIGN_OR_RETURN(server_, peers_.Listen(address, token));
    return server_->port();
  }

  absl::Status Join(const std::string& address, const std::string& token, Peer& peer) override {
    address_ = address;
    token_ = token;
    transfers_.reset();
    // A new channel has no back-off left over from earlier failures.
    const auto stub = internal::Link::NewStub(OpenChannel(address));
    ClientCall call(*this);
    const auto stream = stub->PrepareAsyncJoin(&call.context, server_->queue().get());
    if (Await([&](void* tag) { stream->StartCall(tag); })) Converse(*stream, peer);
    return Finish(*stream);
  }

  void Wake() override { wake_.Notify(); }

  void Close() override {
    closed_ = true;
    pause_.NotifyAll();
    for (grpc::ClientContext* context : calls_) context->TryCancel();
  }

  absl::StatusOr<v1::SnapshotOrigin> FetchSnapshot(const std::string& snapshot_id,
                                                   const fs::path& archive) override {
    internal::FetchSnapshotRequest request;
    request.set_snapshot_id(snapshot_id);
    v1::SnapshotOrigin origin;
    COVEY_RETURN_IF_ERROR(Download(&Stub::PrepareAsyncFetchSnapshot, request, archive,
                                   [&](const v1::Snapshot& piece) {
                                     if (piece.has_origin()) origin = piece.origin();
                                     return &piece.archive();
                                   }));
    return origin;
  }

  absl::Status FetchCheckpoint(LeaseId lease, const fs::path& archive,
                               const bool& stopped) override {
    internal::FetchCheckpointRequest request;
    request.set_lease(Raw(lease));
    return Download(
        &Stub::PrepareAsyncFetchCheckpoint, request, archive,
        [&](const internal::FilesChunk& chunk) { return stopped ? nullptr : &chunk.data(); });
  }

  std::optional<internal::ExperimentAnswer> Ask(uint64_t ticket,
                                                const internal::ExperimentCall& call) override {
    Asking& asking = asking_[ticket];
    std::optional<internal::ExperimentAnswer> answer;
    while (!answer && !asking.cancelled && !closed_) {
      answer = AskOnce(asking, call);
      if (!answer && !asking.cancelled && !closed_) pause_.Wait(Clock::now() + kTransferRetry);
    }
    asking_.erase(ticket);
    return answer;
  }

  void CancelAsk(uint64_t ticket) override {
    const auto found = asking_.find(ticket);
    if (found == asking_.end()) return;
    found->second.cancelled = true;
    if (found->second.context) found->second.context->TryCancel();
  }

  absl::Status StoreFiles(LeaseId lease, const fs::path& archive, int upload) override {
    COVEY_ASSIGN_OR_RETURN(const Fd file, disk_.Run([&] { return OpenFile(archive, O_RDONLY); }));
    const std::shared_ptr<Stub> stub = TransferStub();
    ClientCall call(*this);
    google::protobuf::Empty response;
    const auto stream =
        stub->PrepareAsyncStoreFiles(&call.context, &response, server_->queue().get());
    internal::FilesChunk chunk;
    chunk.set_lease(Raw(lease));
    chunk.set_upload(upload);
    absl::StatusOr<std::string> data = "";
    bool open = Await([&](void* tag) { stream->StartCall(tag); });
    while (open && !chunk.last()) {
      data = disk_.Run([&] { return ReadUpTo(file.get(), kTransferChunk); });
      if (!data.ok()) break;
      chunk.set_last(data->size() < kTransferChunk);
      chunk.mutable_data()->swap(*data);
      open = Await([&](void* tag) { stream->Write(chunk, tag); });
    }
    if (!data.ok()) call.context.TryCancel();
    const absl::Status status = AsTransferResult(Finish(*stream));
    return data.ok() ? status : data.status();
  }

 private:
  using Stub = internal::Link::Stub;
  using Stream = grpc::ClientAsyncReaderWriter<internal::WorkerMessage, internal::HeadMessage>;

  // A call that presents the token, and that Close can cancel.
  struct ClientCall {
    explicit ClientCall(GrpcHeadLink& owner) : link(owner) {
      Authorize(context, link.token_);
      link.calls_.insert(&context);
      if (link.closed_) context.TryCancel();
    }
    ~ClientCall() { link.calls_.erase(&context); }

    GrpcHeadLink& link;
    grpc::ClientContext context;
  };

  struct Asking {
    grpc::ClientContext* context = nullptr;
    bool cancelled = false;
  };

  template <typename Request, typename Piece>
  using PrepareDownload = std::unique_ptr<grpc::ClientAsyncReader<Piece>> (Stub::*)(
      grpc::ClientContext*, const Request&, grpc::CompletionQueue*);

  bool Await(absl::FunctionRef<void(void*)> start) { return server_->queue().Await(start); }

  template <typename AnyStream>
  absl::Status Finish(AnyStream& stream) {
    grpc::Status status;
    Await([&](void* tag) { stream.Finish(&status, tag); });
    return FromGrpc(status);
  }

  // Writes to `archive` what `bytes_of` finds in each piece, and gives up if that is null.
  template <typename Request, typename Piece, typename BytesOf>
  absl::Status Download(PrepareDownload<Request, Piece> prepare, const Request& request,
                        const fs::path& archive, BytesOf bytes_of) {
    COVEY_ASSIGN_OR_RETURN(
        const Fd file, disk_.Run([&] { return OpenFile(archive, O_WRONLY | O_CREAT | O_TRUNC); }));
    const std::shared_ptr<Stub> stub = TransferStub();
    ClientCall call(*this);
    const auto stream = std::invoke(prepare, *stub, &call.context, request, server_->queue().get());
    Piece piece;
    absl::Status written;
    bool open = Await([&](void* tag) { stream->StartCall(tag); });
    while (open && Await([&](void* tag) { stream->Read(&piece, tag); })) {
      const std::string* bytes = bytes_of(piece);
      written = bytes ? disk_.Run([&] { return WriteAll(file.get(), *bytes); })
                      : absl::CancelledError("it is no longer wanted");
      open = written.ok();
    }
    if (!written.ok()) call.context.TryCancel();
    const absl::Status status = AsTransferResult(Finish(*stream));
    return written.ok() ? status : written;
  }

  // Nothing if no head answered.
  std::optional<internal::ExperimentAnswer> AskOnce(Asking& asking,
                                                    const internal::ExperimentCall& request) {
    const std::shared_ptr<Stub> stub = TransferStub();
    ClientCall call(*this);
    asking.context = &call.context;
    const auto reader = stub->AsyncAsk(&call.context, request, server_->queue().get());
    internal::ExperimentAnswer answer;
    grpc::Status outcome;
    Await([&](void* tag) { reader->Finish(&answer, &outcome, tag); });
    asking.context = nullptr;
    const absl::Status status = AsTransferResult(FromGrpc(outcome));
    if (absl::IsUnavailable(status)) return std::nullopt;
    if (!status.ok()) {
      answer.set_code(status.raw_code());
      answer.set_error(ToUtf8(status.message()));
    }
    return answer;
  }

  void Converse(Stream& stream, Peer& peer) {
    peer.OnConnected();
    bool reading = true;
    FiberGroup writer;
    writer.Spawn([&] {
      while (reading) {
        const std::optional<internal::WorkerMessage> message = peer.TakeMessage();
        if (!message) {
          wake_.Wait();
        } else if (!Await([&](void* tag) { stream.Write(*message, tag); })) {
          return;
        }
      }
    });
    internal::HeadMessage message;
    while (Await([&](void* tag) { stream.Read(&message, tag); })) {
      peer.OnMessage(message);
      Yield();  // A read costs a system call, which need not delay what the message asked for.
    }
    reading = false;
    wake_.Notify();
  }

  // On a connection of its own, opened when it is first needed.
  std::shared_ptr<Stub> TransferStub() {
    if (!transfers_) transfers_ = internal::Link::NewStub(OpenChannel(address_));
    return transfers_;
  }

  GrpcPeerLinks peers_;
  Server* server_ = nullptr;
  ThreadPool disk_{2};
  std::string address_;
  std::string token_;
  std::shared_ptr<Stub> transfers_;
  absl::flat_hash_set<grpc::ClientContext*> calls_;
  absl::node_hash_map<uint64_t, Asking> asking_;
  Condition pause_;
  Event wake_;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<HeadLink> HeadLink::Create() { return std::make_unique<GrpcHeadLink>(); }

}  // namespace covey::worker
