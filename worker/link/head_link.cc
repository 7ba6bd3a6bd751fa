#include "worker/link/head_link.h"

#include <fcntl.h>

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>
#include <spdlog/spdlog.h>

#include "common/join_string.h"
#include "common/rpc/link_headers.h"
#include "common/rpc/server.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "covey/internal/link_service.grpc.pb.h"
#include "worker/link/grpc_peer_links.h"

namespace covey::worker {
namespace {

constexpr Duration kUploadPatience = std::chrono::seconds(30);

// TCP doubles its pauses, and so could keep a worker silent for as long again as its network was
// down. This ends them at about 2 s, and still lets a congested network connect.
constexpr Duration kLinkPatience = std::chrono::seconds(4);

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

  absl::StatusOr<int> Listen(const Address& address, Reach reach) override {
    // A stand-in, which nobody trusts.
    if (reach != Reach::kLoopback) keyring_->SetIdentity(MakeAuthority());
    if (reach == Reach::kLikeItsHead) narrow_host_ = address.host;
    COVEY_ASSIGN_OR_RETURN(server_, peers_.Listen(address, keyring_));
    return server_->port();
  }

  absl::Status Join(const std::string& address, const std::string& token, Peer& peer) override {
    address_ = address;
    peers_.SetHead(address);
    if (token != std::exchange(given_token_, token)) {
      const JoinString join = JoinString::Parse(token);
      // What the same head's token file has been given may be older than what a rotation brought.
      const bool may_be_older = has_credentials_ && join.pin == trust_.pin;
      untried_token_ = may_be_older ? join.token : "";
      if (!may_be_older) keyring_->SetTokens({.current = join.token});
      trust_.pin = join.pin;
    }
    unconfirmed_ = 0;
    transfers_.reset();
    // A new channel has no back-off left over from earlier failures.
    const auto stub = internal::Link::NewStub(OpenChannel(address, trust_, kLinkPatience));
    ClientCall call(*this);
    const auto stream = stub->PrepareAsyncJoin(&call.context, server_->queue().get());
    if (Await([&](void* tag) { stream->StartCall(tag); })) Converse(*stream, call.context, peer);
    absl::Status status = Finish(*stream);
    if (absl::IsUnavailable(status)) COVEY_RETURN_IF_ERROR(CheckTrusted(address, status.message()));
    if (!absl::IsUnauthenticated(status)) return status;
    // With a spare, the link broke in the middle of a rotation, which may have ended either way.
    std::string next = keyring_->tokens().spare;
    if (next.empty()) next = std::exchange(untried_token_, "");
    if (next.empty()) return status;
    keyring_->SetTokens({.current = std::move(next)});
    return absl::UnavailableError(status.message());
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
    internal::FilesChunk chunk;
    chunk.set_lease(Raw(lease));
    chunk.set_upload(upload);
    return Send(&Stub::PrepareAsyncStoreFiles, chunk, [&]() -> absl::StatusOr<bool> {
      COVEY_ASSIGN_OR_RETURN(*chunk.mutable_data(),
                             disk_.Run([&] { return ReadUpTo(file.get(), kTransferChunk); }));
      chunk.set_last(chunk.data().size() < kTransferChunk);
      return chunk.last();
    });
  }

  absl::Status StoreBlob(ObjectId object, BlobId blob, absl::string_view bytes) override {
    internal::BlobPiece piece;
    object.WriteTo(piece.mutable_object());
    blob.WriteTo(piece.mutable_blob());
    std::optional<Instant> deadline;
    while (true) {
      absl::string_view rest = bytes;
      absl::Status status =
          Send(&Stub::PrepareAsyncStoreBlob, piece, [&]() -> absl::StatusOr<bool> {
            piece.mutable_data()->assign(rest.data(), std::min(rest.size(), kTransferChunk));
            rest.remove_prefix(piece.data().size());
            return rest.empty();
          });
      if (!deadline) deadline = Clock::now() + kUploadPatience;
      if (!absl::IsUnavailable(status) || closed_ || Clock::now() > *deadline) return status;
      pause_.Wait(Clock::now() + kTransferRetry);
    }
  }

  absl::Status Pull(const internal::Peer& from, BlobId blob, absl::Span<char> into) override {
    if (NodeId{from.node()} != kHeadsCopy) return peers_.Pull(from, blob, into);
    const auto misfit = [] { return absl::NotFoundError("its copy has another size"); };
    internal::Id request;
    blob.WriteTo(&request);
    absl::Status status =
        Receive(&Stub::PrepareAsyncFetchBlob, request, [&](const internal::BlobPiece& piece) {
          if (piece.data().size() > into.size()) return misfit();
          std::ranges::copy(piece.data(), into.begin());
          into.remove_prefix(piece.data().size());
          return absl::OkStatus();
        });
    if (status.ok() && !into.empty()) status = misfit();
    if (!status.ok() && !absl::IsNotFound(status))
      status = absl::UnavailableError(status.message());
    return WithContext(status, "cannot fetch the value from the head");
  }

 private:
  using Stub = internal::Link::Stub;
  using Stream = grpc::ClientAsyncReaderWriter<internal::WorkerMessage, internal::HeadMessage>;

  // A call that presents the token, and that Close can cancel.
  struct ClientCall {
    explicit ClientCall(GrpcHeadLink& owner) : link(owner) {
      Authorize(context, link.keyring_->tokens().current);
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

  template <typename Piece>
  using PrepareUpload = std::unique_ptr<grpc::ClientAsyncWriter<Piece>> (Stub::*)(
      grpc::ClientContext*, google::protobuf::Empty*, grpc::CompletionQueue*);

  bool Await(absl::FunctionRef<void(void*)> start) { return server_->queue().Await(start); }

  template <typename AnyStream>
  absl::Status Finish(AnyStream& stream) {
    grpc::Status status;
    Await([&](void* tag) { stream.Finish(&status, tag); });
    return FromGrpc(status);
  }

  // Sends `piece` after each call of `fill`, which says whether it is the last.
  template <typename Piece>
  absl::Status Send(PrepareUpload<Piece> prepare, const Piece& piece,
                    absl::FunctionRef<absl::StatusOr<bool>()> fill) {
    const std::shared_ptr<Stub> stub = TransferStub();
    ClientCall call(*this);
    google::protobuf::Empty response;
    const auto stream =
        std::invoke(prepare, *stub, &call.context, &response, server_->queue().get());
    absl::StatusOr<bool> is_last = false;
    bool open = Await([&](void* tag) { stream->StartCall(tag); });
    while (open && !*is_last) {
      is_last = fill();
      open = is_last.ok() && Await([&](void* tag) { stream->Write(piece, tag); });
    }
    if (!is_last.ok()) call.context.TryCancel();
    const absl::Status status = AsTransferResult(Finish(*stream));
    return is_last.ok() ? status : is_last.status();
  }

  // Gives each piece to `take`, until that fails.
  template <typename Request, typename Piece, typename Take>
  absl::Status Receive(PrepareDownload<Request, Piece> prepare, const Request& request, Take take) {
    const std::shared_ptr<Stub> stub = TransferStub();
    ClientCall call(*this);
    const auto stream = std::invoke(prepare, *stub, &call.context, request, server_->queue().get());
    Piece piece;
    absl::Status taken;
    bool open = Await([&](void* tag) { stream->StartCall(tag); });
    while (open && Await([&](void* tag) { stream->Read(&piece, tag); })) {
      taken = take(piece);
      open = taken.ok();
    }
    if (!taken.ok()) call.context.TryCancel();
    const absl::Status status = AsTransferResult(Finish(*stream));
    return taken.ok() ? status : taken;
  }

  // Writes to `archive` what `bytes_of` finds in each piece, and gives up if that is null.
  template <typename Request, typename Piece, typename BytesOf>
  absl::Status Download(PrepareDownload<Request, Piece> prepare, const Request& request,
                        const fs::path& archive, BytesOf bytes_of) {
    COVEY_ASSIGN_OR_RETURN(
        const Fd file, disk_.Run([&] { return OpenFile(archive, O_WRONLY | O_CREAT | O_TRUNC); }));
    return Receive(prepare, request, [&](const Piece& piece) {
      const std::string* bytes = bytes_of(piece);
      return bytes ? disk_.Run([&] { return WriteAll(file.get(), *bytes); })
                   : absl::CancelledError("it is no longer wanted");
    });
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

  void Converse(Stream& stream, const grpc::ClientContext& context, Peer& peer) {
    peer.OnConnected();
    bool reading = true;
    FiberGroup writer;
    writer.Spawn([&] {
      while (reading) {
        const std::optional<internal::WorkerMessage> message = NextMessage(peer);
        if (!message) {
          wake_.Wait();
        } else if (!Await([&](void* tag) { stream.Write(*message, tag); })) {
          return;
        }
      }
    });
    internal::HeadMessage message;
    bool is_first = true;
    while (Await([&](void* tag) { stream.Read(&message, tag); })) {
      if (std::exchange(is_first, false)) ListenLikeTheHead(context);
      if (message.has_credentials()) {
        Adopt(message.credentials());
        continue;
      }
      peer.OnMessage(message);
      Yield();  // A read costs a system call, which need not delay what the message asked for.
    }
    reading = false;
    wake_.Notify();
  }

  void ListenLikeTheHead(const grpc::ClientContext& context) {
    if (!narrow_host_) return;
    const bool everywhere = context.GetServerInitialMetadata().contains(kListensEverywhereHeader);
    if (const absl::Status moved = server_->MoveTo(everywhere ? "" : *narrow_host_); !moved.ok()) {
      spdlog::warn("{}", std::string(moved.message()));
    }
  }

  void Adopt(const internal::Credentials& credentials) {
    keyring_->SetTokens({.current = credentials.token(), .spare = credentials.spare_token()});
    if (!credentials.key().empty()) {
      keyring_->SetIdentity({.key = credentials.key(), .certificates = credentials.certificate()});
      peers_.SetAuthority(credentials.authority());
    }
    has_credentials_ = true;
    unconfirmed_ = credentials.serial();
    wake_.Notify();
  }

  std::optional<internal::WorkerMessage> NextMessage(Peer& peer) {
    if (unconfirmed_ == 0) return peer.TakeMessage();
    internal::WorkerMessage confirmation;
    confirmation.set_credentials_taken(std::exchange(unconfirmed_, 0));
    return confirmation;
  }

  // On a connection of its own, opened when it is first needed.
  std::shared_ptr<Stub> TransferStub() {
    if (!transfers_) transfers_ = internal::Link::NewStub(OpenChannel(address_, trust_));
    return transfers_;
  }

  GrpcPeerLinks peers_;
  Server* server_ = nullptr;

  // With Reach::kLikeItsHead: where it listens if its head does not listen everywhere.
  std::optional<std::string> narrow_host_;

  ThreadPool disk_{2};
  std::string address_;
  std::string given_token_;

  // The token in `given_token_`, if it waits for a head to refuse the one that a head has sent.
  std::string untried_token_;
  bool has_credentials_ = false;

  Trust trust_;
  const std::shared_ptr<Keyring> keyring_ = std::make_shared<Keyring>();

  // The serial of credentials that the head has yet to be told are in use, or 0.
  uint64_t unconfirmed_ = 0;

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
