#include "worker/link/blob_transfers.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/str_cat.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "common/text.h"

namespace covey::worker {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// Each chunk costs both ends a change of thread, and holds up their loops while it is copied.
constexpr size_t kChunkBytes = 2 << 20;

// BlobChunk's one field, as a length and then bytes.
constexpr uint32_t kDataTag = internal::BlobChunk::kDataFieldNumber << 3 | 2;

// A BlobChunk that refers to `data`.
grpc::ByteBuffer EncodeChunk(grpc::Slice data) {
  std::array<uint8_t, 16> header;
  uint8_t* end = CodedOutputStream::WriteTagToArray(kDataTag, header.data());
  end = CodedOutputStream::WriteVarint32ToArray(data.size(), end);
  const std::array slices = {grpc::Slice(header.data(), end - header.data()), std::move(data)};
  return {slices.data(), slices.size()};
}

// Copies a BlobChunk's data to the start of `rest`, and takes that off. False if it does not fit.
bool DecodeChunk(grpc::ByteBuffer& chunk, absl::Span<char>& rest) {
  if (chunk.Length() == 0) return true;
  grpc::ProtoBufferReader reader(&chunk);
  CodedInputStream input(&reader);
  int size = 0;
  if (input.ReadTag() != kDataTag || !input.ReadVarintSizeAsInt(&size) ||
      std::cmp_greater(size, rest.size()) || !input.ReadRaw(rest.data(), size)) {
    return false;
  }
  rest.remove_prefix(size);
  return true;
}

// Tells a loop, from whichever thread, that gRPC is done with a slice.
struct Loan {
  static void Return(void* pointer) {
    auto* loan = static_cast<Loan*>(pointer);
    loan->loop.Post([loan] { loan->returned.Notify(); });
  }

  Loop& loop = Loop::Current();
  Event returned;
};

}  // namespace

absl::Status BlobTransfers::Pull(const internal::Peer& from, BlobId blob, absl::Span<char> into) {
  if (!calls_.active()) return absl::UnavailableError("this worker is not part of a cluster");
  if (from.node() == calls_.self->node()) return absl::NotFoundError("this worker has no copy");
  const NodeId node{from.node()};
  std::shared_ptr<Connection>& known = connections_[node];
  if (!known) known = std::make_shared<Connection>(Connection{calls_.ChannelTo(from)});
  const std::shared_ptr<Connection> connection = known;

  grpc::ClientContext context;
  calls_.Authorize(context);
  std::string why_cancelled;
  const auto cancel = [&](std::string why) {
    why_cancelled = std::move(why);
    context.TryCancel();
  };
  const PeerCalls::Scope scope(calls_, node, [&] { cancel("it has left the cluster"); });
  Event finished;
  FiberGroup watchdog;
  watchdog.Spawn([&, start = Clock::now()] {
    const auto deadline = [&] { return std::max(start, connection->last_heard) + silence_limit_; };
    while (Clock::now() < deadline()) {
      if (finished.Wait(deadline())) return;
    }
    cancel(absl::StrCat("it has sent nothing for ", FormatDuration(silence_limit_)));
  });

  internal::PullRequest request;
  blob.WriteTo(request.mutable_blob());
  request.set_from(calls_.self->node());
  request.set_to(from.node());
  absl::Status status = Receive(*connection, context, request, into);
  finished.Notify();

  if (!status.ok() && !absl::IsNotFound(status) && !absl::IsResourceExhausted(status)) {
    status = absl::UnavailableError(why_cancelled.empty() ? status.message() : why_cancelled);
    Forget(node);  // A new channel has no back-off left over.
  }
  return WithContext(status, "cannot fetch the value from the worker at " + calls_.AddressOf(from));
}

absl::Status BlobTransfers::Receive(Connection& connection, grpc::ClientContext& context,
                                    const internal::PullRequest& request, absl::Span<char> into) {
  grpc::TemplatedGenericStub<internal::PullRequest, grpc::ByteBuffer> stub(connection.channel);
  const auto stream =
      stub.PrepareCall(&context, "/covey.internal.Peers/Pull", calls_.server->queue().get());
  bool fits = true;
  if (calls_.Await([&](void* tag) { stream->StartCall(tag); }) &&
      calls_.Await([&](void* tag) { stream->WriteLast(request, {}, tag); })) {
    // gRPC's thread reads the next chunk while this one is copied.
    grpc::ByteBuffer chunk;
    grpc::ByteBuffer next;
    const auto read_and_copy = [&](void* tag) {
      stream->Read(&next, tag);
      fits = DecodeChunk(chunk, into);
      chunk.Clear();
    };
    while (calls_.Await(read_and_copy) && fits) {
      connection.last_heard = Clock::now();
      chunk.Swap(&next);
      Yield();
    }
  }
  if (!fits) context.TryCancel();
  grpc::Status status;
  calls_.Await([&](void* tag) { stream->Finish(&status, tag); });
  if (!fits || (status.ok() && !into.empty())) {
    return absl::NotFoundError("its copy has another size");
  }
  return FromGrpc(status);
}

absl::Status BlobTransfers::Serve(grpc::ByteBuffer& encoded_request,
                                  WriteCall<grpc::ByteBuffer>& call) {
  internal::PullRequest request;
  COVEY_RETURN_IF_ERROR(FromGrpc(
      grpc::SerializationTraits<internal::PullRequest>::Deserialize(&encoded_request, &request)));
  COVEY_RETURN_IF_ERROR(calls_.Admit(request.to()));
  const PeerCalls::Scope scope(calls_, NodeId{request.from()}, [&] { call.Cancel(); });
  COVEY_ASSIGN_OR_RETURN(const grpc::Slice bytes, Borrow(BlobId::Of(request.blob()), call));
  for (size_t sent = 0; sent < bytes.size(); sent += kChunkBytes) {
    if (!call.Write(EncodeChunk(bytes.sub(sent, std::min(sent + kChunkBytes, bytes.size()))))) {
      return absl::CancelledError();
    }
    Yield();
  }
  return absl::OkStatus();
}

// The blob stays pinned until the last piece of the slice is gone, which may be after the call.
absl::StatusOr<grpc::Slice> BlobTransfers::Borrow(BlobId blob, WriteCall<grpc::ByteBuffer>& call) {
  Event lent;
  FiberGroup reassurer;
  reassurer.Spawn([&] {
    while (!lent.Wait(Clock::now() + silence_limit_ / 4)) {
      if (!call.Write(EncodeChunk({}))) return;
    }
  });
  const absl::Status status = store_->Lend(blob);
  lent.Notify();
  COVEY_RETURN_IF_ERROR(status);

  auto loan = std::make_unique<Loan>();
  const absl::string_view bytes = store_->Bytes(blob);
  grpc::Slice slice(const_cast<char*>(bytes.data()), bytes.size(), &Loan::Return, loan.get());
  unpins_.Spawn([this, blob, loan = std::move(loan)] {
    loan->returned.Wait();
    store_->Unpin(blob);
  });
  return slice;
}

}  // namespace covey::worker
