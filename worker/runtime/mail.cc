#include "worker/runtime/mail.h"

#include <algorithm>

namespace covey::worker {
namespace {

constexpr size_t kMessageBytes = 1 << 20;
constexpr size_t kItemBytes = 64;

constexpr int kTicksBetweenTests = 5;
constexpr int kTicksToGiveUp = 30;

// Long after any parcel of its last epoch could still arrive.
constexpr int kTicksToForget = 600;

}  // namespace

template <typename Items>
auto& Mail::Channel<Items>::Add(size_t bytes) {
  if (draft_bytes > kMessageBytes) Seal();
  draft_bytes += bytes + kItemBytes;
  return *draft.add_items();
}

template <typename Items>
void Mail::Channel<Items>::Seal() {
  if (draft.items().empty()) return;
  std::string payload = draft.SerializeAsString();
  sealed_bytes += payload.size();
  stream.Push(std::move(payload));
  draft.Clear();
  draft_bytes = 0;
}

void Mail::PeerChannel::Restart(uint64_t epoch) {
  stream = ReliableStream(epoch);
  draft.Clear();
  draft_bytes = 0;
  heard = false;
  idle_ticks = 0;
}

Mail::Mail(NodeId self, World& world) : world_(world) { self_.set_node(Raw(self)); }

internal::ToProcess& Mail::ToProcess(ProcessId process, size_t bytes) {
  const auto [place, is_new] = letters_.try_emplace(process);
  Letter& letter = place->second;
  if (is_new) addressees_.push_back(process);
  if (letter.bytes > kMessageBytes) {
    world_.Send(process, letter.message);
    letter = {};
  }
  letter.bytes += bytes + kItemBytes;
  return letter.message;
}

internal::ToHead& Mail::ToHead(size_t bytes) { return head_.Add(bytes); }

internal::PeerItem& Mail::ToPeer(NodeId node, size_t bytes) {
  if (node == self()) return *own_items_.add_items();
  peers_to_flush_.insert(node);
  return ChannelTo(node).Add(bytes);
}

void Mail::Introduce(const internal::Peer& peer) {
  if (peer.node() == self_.node()) return;
  PeerChannel& channel = ChannelTo(NodeId{peer.node()});
  channel.peer = peer;
  channel.lost = false;
}

Mail::PeerChannel& Mail::ChannelTo(NodeId node) {
  PeerChannel& channel = peers_[node];
  channel.peer.set_node(Raw(node));
  return channel;
}

void Mail::Flush() {
  for (const ProcessId process : addressees_) world_.Send(process, letters_.at(process).message);
  addressees_.clear();
  letters_.clear();
  head_.Seal();
  for (const NodeId node : peers_to_flush_) {
    PeerChannel& channel = peers_.at(node);
    channel.Seal();
    if (channel.stream.HasParcels()) world_.WakePeer(channel.peer);
  }
  peers_to_flush_.clear();
}

void Mail::StartSession(uint64_t epoch) { head_ = {ReliableStream(epoch)}; }

ReliableStream* Mail::FindStream(NodeId node) {
  const auto found = peers_.find(node);
  return found == peers_.end() ? nullptr : &found->second.stream;
}

std::vector<NodeId> Mail::Peers() const {
  std::vector<NodeId> nodes;
  nodes.reserve(peers_.size());
  for (const auto& [node, channel] : peers_) nodes.push_back(node);
  return nodes;
}

Mail::Arrival Mail::Receive(const internal::Peer& from, const internal::Parcel& parcel) {
  const NodeId node{from.node()};
  if (node == self()) return Arrival::kNothing;
  PeerChannel& channel = ChannelTo(node);
  if (channel.peer.address().empty()) channel.peer = from;
  peers_to_flush_.insert(node);
  if (parcel.epoch() > channel.stream.epoch()) {
    channel.Restart(parcel.epoch());
    return Arrival::kReset;
  }
  if (parcel.epoch() < channel.stream.epoch()) {
    channel.stream.Acknowledge();
    return Arrival::kNothing;
  }
  channel.heard = true;
  channel.out_of_reach = false;
  channel.lost = false;
  channel.idle_ticks = 0;
  return channel.stream.Accept(parcel) ? Arrival::kPayload : Arrival::kNothing;
}

void Mail::Rewind(NodeId node) {
  if (ReliableStream* stream = FindStream(node)) {
    stream->Rewind();
    peers_to_flush_.insert(node);
  }
}

void Mail::Reset(NodeId node) {
  if (const auto found = peers_.find(node); found != peers_.end()) {
    found->second.Restart(found->second.stream.epoch() + 1);
  }
  world_.ForgetPeer(node);
}

void Mail::OnNodeLost(NodeId node) {
  Reset(node);
  if (const auto found = peers_.find(node); found != peers_.end()) found->second.lost = true;
}

Mail::Mark Mail::MarkForPeers() const {
  Mark mark;
  for (const auto& [node, channel] : peers_) {
    // A draft is sealed whole, so its first byte stands for it.
    const uint64_t drafted = channel.draft.items().empty() ? 0 : 1;
    if (channel.stream.bytes() + drafted > 0)
      mark.emplace_back(node, channel.sealed_bytes + drafted);
  }
  return mark;
}

bool Mail::HasArrived(const Mark& mark) const {
  return std::ranges::all_of(mark, [&](const auto& part) {
    const auto found = peers_.find(part.first);
    if (found == peers_.end()) return true;
    const PeerChannel& channel = found->second;
    return (channel.stream.bytes() == 0 && channel.draft.items().empty()) ||
           channel.sealed_bytes - channel.stream.bytes() >= part.second;
  });
}

std::vector<NodeId> Mail::Tick() {
  head_.stream.Tick();
  std::vector<NodeId> given_up;
  for (auto& [node, channel] : peers_) {
    channel.stream.Tick();
    if (channel.stream.silent_ticks() >= kTicksToGiveUp) {
      Reset(node);
      channel.out_of_reach = true;
      given_up.push_back(node);
    } else if (++channel.idle_ticks == kTicksBetweenTests && channel.heard) {
      channel.stream.Push("");
    }
    if (channel.stream.HasParcels()) peers_to_flush_.insert(node);
  }
  std::erase_if(peers_, [&](const auto& entry) {
    return entry.second.lost && entry.second.idle_ticks > kTicksToForget &&
           !peers_to_flush_.contains(entry.first) && entry.second.stream.bytes() == 0;
  });
  return given_up;
}

bool Mail::IsOutOfReach(NodeId node) const {
  const auto found = peers_.find(node);
  return found != peers_.end() && found->second.out_of_reach;
}

}  // namespace covey::worker
