#include "head/cluster/membership.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/check.h"
#include "common/object_id.h"
#include "common/protocol.h"
#include "common/release.h"
#include "common/resources.h"
#include "common/text.h"

namespace covey::head {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProbeInterval = 200ms;
constexpr Duration kStreamTick = 1s;
constexpr int kProbesAtGreeting = 5;
constexpr Duration kLostNodesAreShown = 1h;
constexpr Duration kFirstQuarantine = 5s;
constexpr int kMostQuarantineDoublings = 6;

absl::Status CheckHello(const internal::WorkerMessage& message) {
  const internal::Hello& hello = message.hello();
  if (hello.protocol_version() != kProtocolVersion) {
    return absl::FailedPreconditionError(
        "it " + DescribeMismatch(hello.protocol_version(), hello.node().release(), "the head"));
  }
  const Resources total = Resources::FromProto(hello.node().total());
  COVEY_RETURN_IF_ERROR(Resources::FromMap(total.ToMap()).status());
  if (hello.node().id() == 0 || !message.has_heartbeat() ||
      total.Get(kGpu) != hello.node().gpus_size() * kWhole) {
    return absl::InvalidArgumentError("the worker's greeting is malformed");
  }
  return absl::OkStatus();
}

}  // namespace

std::string Node::name() const { return absl::StrCat("n", record.number()); }

std::string Node::ClosedReason() const {
  if (draining || told_to_drain) return "is shutting down";
  if (link == LinkId{}) return "is not connected";
  if (has_superseded_work) return "is ending work that no longer counts";
  if (fault) return absl::StrCat("is quarantined: ", *fault);
  if (!memory_shortage.empty()) return absl::StrCat("is short of memory, with ", memory_shortage);
  return "";
}

Membership::Membership(Duration node_timeout, const std::vector<internal::NodeRecord>& recorded,
                       int last_number, uint64_t incarnation, Instant now, Effects& effects)
    : node_timeout_(node_timeout),
      effects_(effects),
      last_number_(last_number),
      last_session_(incarnation / 2),
      streams_ticked_(now) {
  for (const internal::NodeRecord& record : recorded) {
    nodes_.emplace(
        NodeId{record.info().id()},
        Node{.record = record, .last_heard = now, .stream = ReliableStream(++last_session_)});
  }
}

absl::StatusOr<Node*> Membership::Receive(LinkId link, const internal::WorkerMessage& message,
                                          Instant now) {
  const auto known = links_.find(link);
  const Node* sender =
      Find(known == links_.end() ? NodeId{message.hello().node().id()} : known->second.node);
  if (sender && message.number() <= sender->last_message) return nullptr;
  if (known == links_.end()) {
    // A link that the head has given up may deliver a little more before it closes.
    if (!message.has_hello()) return nullptr;
    const internal::NodeInfo& info = message.hello().node();
    if (absl::Status refusal = CheckHello(message); !refusal.ok()) {
      effects_.log.push_back(absl::StrFormat("refused a worker from %s (pid %d): %s", info.host(),
                                             info.pid(), refusal.message()));
      return refusal;
    }
    Greet(link, info);
  }

  Node& node = nodes_.at(links_.at(link).node);
  node.last_message = message.number();
  node.last_heard = now;
  if (message.has_hello()) {
    internal::HeadMessage reply;
    internal::Welcome& welcome = *reply.mutable_welcome();
    welcome.set_node_name(node.name());
    welcome.set_heartbeat_ms(ToMillis(HeartbeatInterval()));
    welcome.set_address(node.record.info().address());
    welcome.set_session(node.stream.epoch());
    welcome.set_membership(node.record.membership());
    // Until it is welcomed, a worker can have made nothing of parcels on this link.
    node.stream.Rewind();
    Send(node, std::move(reply));
  }
  return &node;
}

void Membership::Greet(LinkId link, const internal::NodeInfo& info) {
  const auto [place, is_new] = nodes_.try_emplace(NodeId{info.id()});
  Node& node = place->second;
  if (is_new) {
    *node.record.mutable_info() = info;
    node.record.set_number(++last_number_);
  }
  if (is_new || node.lost_reason) {
    node.lost_reason.reset();
    node.fell_silent = false;
    node.stream = ReliableStream(++last_session_);
    node.record.set_membership(last_session_);
    *effects_.writes.add_nodes()->mutable_node() = node.record;
    effects_.log.push_back(absl::StrFormat(
        "%s %s from %s (pid %d) with %s", node.name(), is_new ? "joined" : "returned", info.host(),
        info.pid(), FormatResources(Resources::FromProto(info.total()).ToMap())));
  }
  Disconnect(node);
  node.link = link;
  links_.emplace(link, Link{node.id()});
  node.probes_left = kProbesAtGreeting;
  Probe(node);
}

// A connected node's port is tried until it answers, and a disconnected one's until it refuses: a
// dying process may close its link a moment before its port.
void Membership::Probe(Node& node) {
  const bool connected = node.link != LinkId{};
  if (connected == node.record.port_answered() || (connected && node.probes_left-- <= 0)) return;
  effects_.probes.emplace_back(node.id(), node.record.info().address());
  probing_ = true;
}

void Membership::Disconnect(Node& node) {
  if (node.link == LinkId{}) return;
  effects_.closes.push_back(node.link);
  links_.erase(std::exchange(node.link, {}));
}

Node* Membership::OnLinkClosed(LinkId link) {
  const auto found = links_.find(link);
  if (found == links_.end()) return nullptr;
  Node& node = nodes_.at(found->second.node);
  Disconnect(node);
  Probe(node);
  return &node;
}

Node* Membership::OnProbed(NodeId id, bool accepted) {
  Node* node = Find(id);
  if (!node || node->lost_reason) return nullptr;
  if (accepted && !node->record.port_answered()) {
    node->record.set_port_answered(true);
    *effects_.writes.add_nodes()->mutable_node() = node->record;
  }
  if (accepted || !node->record.port_answered() || node->link != LinkId{}) return nullptr;
  Lose(*node, node->draining ? "it has shut down" : "its worker is gone");
  return node;
}

std::vector<Node*> Membership::Tick(Instant now) {
  std::erase_if(nodes_, [&](const auto& entry) {
    return entry.second.lost_reason && now - entry.second.last_heard > kLostNodesAreShown;
  });
  probing_ = false;
  const bool streams_tick = now - streams_ticked_ >= kStreamTick;
  if (streams_tick) streams_ticked_ = now;
  const Duration excused = std::exchange(excused_, {});
  std::vector<Node*> changed;
  for (auto& [id, node] : nodes_) {
    if (node.lost_reason) continue;
    node.last_heard = std::min(node.last_heard + excused, now);
    if (now - node.last_heard >= node_timeout_) {
      Lose(node, absl::StrCat("it was silent for ", FormatDuration(node_timeout_)));
      node.fell_silent = true;
      changed.push_back(&node);
      continue;
    }
    Probe(node);
    if (streams_tick) node.stream.Tick();
    if (node.fault && now >= node.quarantine_end) {
      node.fault.reset();
      changed.push_back(&node);
    }
  }
  return changed;
}

Duration Membership::HeartbeatInterval() const {
  return std::min<Duration>(1s, node_timeout_ / 10);
}

Duration Membership::TickInterval() const {
  return probing_ ? std::min(kProbeInterval, HeartbeatInterval()) : HeartbeatInterval();
}

void Membership::Lose(Node& node, std::string reason) {
  effects_.log.push_back(absl::StrCat(node.name(), " is lost: ", reason));
  internal::StoreBatch::NodeWrite& write = *effects_.writes.add_nodes();
  *write.mutable_node() = node.record;
  write.set_lost(true);
  node.lost_reason = std::move(reason);
  node.stream = ReliableStream();
  Disconnect(node);
}

void Membership::Quarantine(Node& node, const std::string& fault, Instant now) {
  if (node.fault) return;
  const Duration length =
      kFirstQuarantine * (1 << std::min(node.faults_in_a_row++, kMostQuarantineDoublings));
  node.fault = fault;
  node.quarantine_end = now + length;
  effects_.log.push_back(
      absl::StrCat(node.name(), " is quarantined for ", FormatDuration(length), ": ", fault));
}

void Membership::Send(Node& node, internal::HeadMessage message) {
  if (node.link == LinkId{}) return;
  node.stream.TakeParcels(*message.mutable_parcels());
  message.set_drain(node.told_to_drain && !node.draining);
  message.set_number(++links_.at(node.link).last_sent);
  effects_.sends.emplace_back(node.link, std::move(message));
}

Node* Membership::Find(NodeId id) {
  const auto found = nodes_.find(id);
  return found == nodes_.end() ? nullptr : &found->second;
}

const Node* Membership::FindLive(NodeId id) const {
  const auto found = nodes_.find(id);
  return found == nodes_.end() || found->second.lost_reason ? nullptr : &found->second;
}

absl::StatusOr<Node*> Membership::FindNamed(const std::string& name) {
  std::vector<Node*> on_host;
  std::vector<std::string> live;
  for (auto& [id, node] : nodes_) {
    if (node.name() == name || Hex(Raw(id)) == name) return &node;
    if (node.record.info().for_driver()) continue;
    if (node.record.info().host() == name) on_host.push_back(&node);
    if (!node.lost_reason) live.push_back(node.name());
  }
  if (on_host.empty()) {
    std::ranges::sort(live);
    return absl::NotFoundError(absl::StrCat("there is no node ", JsonQuote(name),
                                            "; the cluster has ",
                                            live.empty() ? "no worker" : JoinWords(live)));
  }
  std::ranges::sort(on_host, {}, [](const Node* node) { return node->record.number(); });
  Node* latest = on_host.back();
  std::erase_if(on_host, [](const Node* node) { return node->lost_reason.has_value(); });
  if (on_host.size() <= 1) return on_host.empty() ? latest : on_host.front();
  std::vector<std::string> names(on_host.size());
  std::ranges::transform(on_host, names.begin(), &Node::name);
  return absl::InvalidArgumentError(
      absl::StrCat(JoinWords(names), " are on the host ", JsonQuote(name), "; name one of them"));
}

void Membership::CheckInvariants() const {
  size_t connected = 0;
  for (const auto& [id, node] : nodes_) {
    if (node.link == LinkId{}) continue;
    COVEY_CHECK(!node.lost_reason && links_.at(node.link).node == id);
    ++connected;
  }
  COVEY_CHECK(connected == links_.size());
}

}  // namespace covey::head
