#include "worker/link/parcel_streams.h"

#include <algorithm>
#include <vector>

#include <spdlog/spdlog.h>

#include "covey/internal/peer_service.grpc.pb.h"

namespace covey::worker {
namespace {

using internal::PeerMessage;

constexpr Duration kFirstPause = std::chrono::milliseconds(20);
constexpr Duration kLongestPause = std::chrono::seconds(1);

// A stream that this worker opened, with the Read and Write of one that it was offered.
struct OutgoingCall {
  bool Read(PeerMessage& message) {
    return calls.Await([&](void* tag) { stream->Read(&message, tag); });
  }
  bool Write(const PeerMessage& message) {
    return calls.Await([&](void* tag) { stream->Write(message, tag); });
  }

  PeerCalls& calls;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<PeerMessage, PeerMessage>> stream;
};

}  // namespace

// All that there is between this worker and one other.
struct ParcelStreams::Link {
  NodeId node() const { return NodeId{peer.node()}; }
  bool NeedsStream() const { return wanted && writers.empty() && !forgotten; }

  internal::Peer peer;

  // What wakes each open stream's writer, oldest first. Only the first writes: if both workers have
  // dialled, parcels on two streams could overtake each other.
  std::vector<Event*> writers;

  // The newest stream that the other worker opened.
  Call* incoming = nullptr;

  // There has been a Wake since the listener was last asked.
  bool wanted = false;

  bool dialling = false;
  bool forgotten = false;
  Event pause_over;
};

std::shared_ptr<ParcelStreams::Link> ParcelStreams::LinkTo(const internal::Peer& peer) {
  std::shared_ptr<Link>& link = links_[NodeId{peer.node()}];
  if (!link) link = std::make_shared<Link>();
  if (link->writers.empty()) link->peer = peer;
  return link;
}

void ParcelStreams::Wake(const internal::Peer& peer) {
  if (!calls_.active()) return;
  const std::shared_ptr<Link> link = LinkTo(peer);
  link->wanted = true;
  Rouse(link);
}

// Has somebody see to a Wake.
void ParcelStreams::Rouse(const std::shared_ptr<Link>& link) {
  if (!link->writers.empty()) {
    link->writers.front()->Notify();
  } else if (link->NeedsStream() && !std::exchange(link->dialling, true)) {
    diallers_.Spawn([this, link] { KeepDialling(link); });
  }
}

void ParcelStreams::Forget(NodeId node) {
  const auto entry = links_.extract(node);
  if (!entry) return;
  entry.mapped()->forgotten = true;
  entry.mapped()->pause_over.Notify();
}

void ParcelStreams::Close() {
  while (!links_.empty()) Forget(links_.begin()->first);
}

void ParcelStreams::KeepDialling(const std::shared_ptr<Link>& link) {
  bool complained = false;
  for (Duration pause = kFirstPause; link->NeedsStream();
       pause = std::min(2 * pause, kLongestPause)) {
    const Instant start = Clock::now();
    const absl::Status status = Dial(link);
    if (Clock::now() - start > kLongestPause) pause = kFirstPause;
    if (pause == kLongestPause && !link->forgotten && !std::exchange(complained, true)) {
      spdlog::warn("cannot reach the worker at {}: {}", calls_.AddressOf(link->peer),
                   std::string(status.message()));
    }
    link->pause_over.Wait(Clock::now() + pause);
  }
  link->dialling = false;
}

absl::Status ParcelStreams::Dial(const std::shared_ptr<Link>& link) {
  // A new channel has no back-off left over from earlier failures.
  const auto stub = internal::Peers::NewStub(calls_.ChannelTo(link->peer));
  grpc::ClientContext context;
  calls_.Authorize(context);
  const PeerCalls::Scope scope(calls_, link->node(), [&] { context.TryCancel(); });
  OutgoingCall call = {calls_, stub->PrepareAsyncExchange(&context, calls_.server->queue().get())};
  PeerMessage greeting;
  *greeting.mutable_from() = *calls_.self;
  greeting.set_to(link->peer.node());
  if (calls_.Await([&](void* tag) { call.stream->StartCall(tag); }) && call.Write(greeting)) {
    Converse(link, call, {});
  }
  grpc::Status status;
  calls_.Await([&](void* tag) { call.stream->Finish(&status, tag); });
  return FromGrpc(status);
}

absl::Status ParcelStreams::Serve(IncomingCall& call) {
  PeerMessage greeting;
  if (!call.Read(greeting)) return absl::CancelledError();
  COVEY_RETURN_IF_ERROR(calls_.Admit(greeting.to()));
  const std::shared_ptr<Link> link = LinkTo(greeting.from());
  const PeerCalls::Scope scope(calls_, link->node(), [&] { call.Cancel(); });
  // A worker dials again only once its last stream is dead, which this end may not have noticed.
  if (link->incoming) link->incoming->Cancel();
  link->incoming = &call;
  Converse(link, call, std::move(greeting));
  if (link->incoming == &call) link->incoming = nullptr;
  return absl::OkStatus();
}

// Carries parcels both ways, starting with those in `message`, until the stream ends.
template <typename AnyCall>
void ParcelStreams::Converse(const std::shared_ptr<Link>& link, AnyCall& call,
                             PeerMessage message) {
  Event wake;
  link->writers.push_back(&wake);
  bool reading = true;
  FiberGroup writer;
  writer.Spawn([&] {
    PeerMessage outgoing;
    while (reading && !link->forgotten) {
      if (link->writers.front() != &wake || !std::exchange(link->wanted, false)) {
        wake.Wait();
        continue;
      }
      outgoing.Clear();
      listener_->TakeParcels(link->node(), *outgoing.mutable_parcels());
      if (!outgoing.parcels().empty() && !call.Write(outgoing)) return;
    }
  });

  do {
    if (link->forgotten) break;
    if (!message.parcels().empty()) listener_->OnParcels(link->peer, message.parcels());
    Yield();  // What the parcels asked for goes before the next read.
  } while (call.Read(message));

  reading = false;
  wake.Notify();
  const bool was_sending = link->writers.front() == &wake;
  std::erase(link->writers, &wake);
  if (was_sending && !link->forgotten) listener_->OnLinkBroken(link->node());
  Rouse(link);
}

}  // namespace covey::worker
