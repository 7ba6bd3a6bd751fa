#include "tests/sim/sim_cluster.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "head/cluster/cluster_status.h"

namespace covey::sim {

constexpr Duration kReconnectDelay = 100ms;
constexpr Duration kSearchTime = 30ms;

SimCluster::SimCluster(const Options& options)
    : program([](const Started& trial) { return Script{.last_output = "y=" + trial.x}; }),
      options_(options) {
  StartHead();
  for (int i = 0; i < options.nodes; ++i) AddNode({{"CPU", options.cpus}, {"GPU", options.gpus}});
}

int SimCluster::AddNode(const Amounts& resources) {
  const int index = static_cast<int>(hosts_.size());
  const Resources total = *Resources::FromMap(ResourceMap(resources.begin(), resources.end()));
  internal::NodeInfo node;
  node.set_id(index + 1);
  *node.mutable_total() = total.ToProto();
  for (int gpu = 0; gpu < total.Get(kGpu) / kWhole; ++gpu) node.add_gpus(absl::StrCat("GPU-", gpu));
  node.set_address(absl::StrCat("host", index, ":1"));
  const auto run = [this](const Started& trial) {
    started_.push_back(trial);
    return program(trial);
  };
  const auto has_blob = [this](NodeId id, BlobId blob) {
    const Host& host = hosts_[Raw(id) - 1];
    return host.worker && !host.frozen && host.worker->world().HasBlob(blob);
  };
  hosts_.emplace_back().worker = std::make_unique<SimWorker>(
      index, node, run, static_cast<HeadServices&>(*this), programs_, now_, has_blob);
  Settle();
  return index;
}

void SimCluster::StartDriver(int node, const Body& main) {
  hosts_[node].worker->world().StartDriver(main);
  Settle();
}

void SimCluster::KillDrivers(int node) {
  hosts_[node].worker->world().KillDrivers();
  Settle();
}

void SimCluster::KillExecutor(int node, size_t n) {
  if (hosts_[node].worker) hosts_[node].worker->world().KillExecutor(n);
  Settle();
}

void SimCluster::KillNode(int node) {
  hosts_[node].worker.reset();
  BreakLink(node);
}

void SimCluster::DrainNode(int node) {
  if (hosts_[node].worker) hosts_[node].worker->core().Drain(now_);
  Settle();
}

void SimCluster::BreakLink(int node) {
  CloseLink(hosts_[node]);
  Settle();
}

void SimCluster::FreezeNode(int node, bool frozen) {
  hosts_[node].frozen = frozen;
  Settle();
}

void SimCluster::FreezeHead(bool frozen) {
  head_frozen_ = frozen;
  Settle();
}

void SimCluster::KillHead() {
  LoseHead();
  Settle();
}

void SimCluster::LoseHead() {
  head_.reset();
  head_frozen_ = false;
  writes_left_.reset();
  searches_.clear();
  for (Host& host : hosts_) CloseLink(host);
  closed_links_.clear();
}

bool SimCluster::MayWrite() {
  if (writes_left_ == 0) LoseHead();
  if (writes_left_) --*writes_left_;
  return head_is_up();
}

void SimCluster::CutHeadsPower() {
  KillHead();
  disk_.folders = disk_.synced_folders;
}

void SimCluster::StartHead() {
  head::ClusterOptions options = {.incarnation = ++head_lives_ << 32,
                                  .last_node_number = disk_.last_node_number};
  for (const auto& [number, node] : disk_.nodes) options.nodes.push_back(node);
  for (const auto& [key, record] : disk_.rows) {
    internal::RuntimeRow& row = options.rows.emplace_back();
    row.set_key(key);
    row.set_record(record);
  }
  head_ = std::make_unique<head::Core>(options, options_.is_private, now_);
  last_head_tick_ = {};
  for (const auto& [name, folder] : disk_.folders) {
    head::ExperimentState state = folder.Load();
    if (head::HasEnded(state.progress.state())) {
      for (const std::string& path : state.litter.removals()) disk_.checkpoints[name].erase(path);
    } else {
      Head().Run({name, name}, std::move(state));
    }
  }
  Head().EndRecovery();
  Settle();
}

head::Core& SimCluster::Head() {
  head_->SetTime(now_, absl::UnixEpoch() + absl::FromChrono(now_.time_since_epoch()));
  return *head_;
}

void SimCluster::CloseLink(Host& host) {
  if (std::exchange(host.link_is_open, false)) closed_links_.push_back(host.link);
  host.up = {};
  host.down = {};
}

template <typename Message>
void SimCluster::Wire<Message>::Send(const Message& message,
                                     const std::function<Fate(const Message&)>& fate) {
  const Fate chosen = fate ? fate(message) : Fate::kDeliver;
  if (chosen == Fate::kDeliverAfterNext) held_back = message;
  if (chosen == Fate::kDrop || chosen == Fate::kDeliverAfterNext) return;
  messages.insert(messages.end(), chosen == Fate::kRepeat ? 2 : 1, message);
  if (held_back) messages.push_back(*std::exchange(held_back, std::nullopt));
}

bool SimCluster::StepHead() {
  if (!HeadRuns()) return false;
  head::Cluster& cluster = Head().cluster();
  // The timer comes first, which is the worst order for a head that has been stalled.
  if (now_ >= NextHeadTick()) {
    cluster.Tick();
    last_head_tick_ = now_;
  }
  for (const LinkId link : std::exchange(closed_links_, {})) cluster.OnLinkClosed(link);
  for (Host& host : hosts_) {
    for (const internal::WorkerMessage& message : std::exchange(host.up.messages, {})) {
      COVEY_CHECK(cluster.OnMessage(host.link, message).ok());
      head_->CheckInvariants();
    }
  }
  while (!searches_.empty() && searches_.begin()->first <= now_) {
    const head::SearchJob job = std::move(searches_.extract(searches_.begin()).mapped());
    head_->OnSuggested(job, job.run());
  }

  const head::Effects effects = head_->Flush();
  head_->CheckInvariants();
  for (head::SearchJob& job : head_->TakeSearches()) {
    searches_.emplace(now_ + kSearchTime, std::move(job));
  }
  if (!disk_.Apply(effects.writes, [this] { return MayWrite(); })) return true;
  for (Host& host : hosts_) {
    for (const auto& [link, message] : effects.sends) {
      if (link == host.link && host.link_is_open) host.down.Send(message, to_worker);
    }
    if (std::ranges::count(effects.closes, host.link) > 0) CloseLink(host);
  }
  for (const auto& [node, address] : effects.probes) {
    cluster.OnProbed(node, hosts_[Raw(node) - 1].worker && !options_.ports_are_blocked);
  }
  return !effects.sends.empty() || !effects.closes.empty() || !effects.probes.empty();
}

bool SimCluster::StepHost(Host& host) {
  if (!host.worker || host.frozen) return false;
  worker::Core& core = host.worker->core();
  worker::Runtime& runtime = host.worker->world().runtime();
  runtime.SetTime(now_);
  if (host.link != LinkId{} && !host.link_is_open) {
    core.OnDisconnected();
    host.link = {};
    host.next_connect = now_ + kReconnectDelay;
  }
  if (host.link == LinkId{} && head_ && now_ >= host.next_connect) {
    host.link = LinkId{++last_link_};
    host.link_is_open = true;
    core.OnConnected();
  }
  for (const internal::HeadMessage& message : std::exchange(host.down.messages, {})) {
    runtime.OnHeadMessage(message);
    core.CheckInvariants();
  }
  for (auto& [from, wire] : host.parcels) {
    internal::Peer peer;
    peer.set_node(Raw(from));
    const auto parcels = std::exchange(wire.messages, {});
    runtime.OnParcels(peer, {parcels.begin(), parcels.end()});
  }
  bool busy = host.worker->Run(now_);
  busy |= SendParcels(host);
  const std::optional<internal::WorkerMessage> message = runtime.TakeHeadMessage();
  if (message && host.link_is_open) host.up.Send(*message, to_head);
  if (!core.Drained()) return busy || message;
  host.worker.reset();
  CloseLink(host);
  return true;
}

bool SimCluster::SendParcels(Host& host) {
  const std::set<NodeId> peers = host.worker->world().TakeWoken();
  for (const NodeId peer : peers) {
    ReliableStream::Parcels parcels;
    host.worker->world().runtime().TakeParcels(peer, parcels);
    auto& wire = hosts_[Raw(peer) - 1].parcels[NodeId{host.worker->node().id()}];
    for (const internal::Parcel& parcel : parcels) wire.Send(parcel, to_peer);
  }
  return !peers.empty();
}

void SimCluster::Settle() {
  for (bool busy = true; busy;) {
    busy = StepHead();
    for (Host& host : hosts_) busy |= StepHost(host);
  }
}

void SimCluster::RunFor(Duration duration) {
  for (const Instant end = now_ + duration; now_ < end; Settle()) {
    Instant next = HeadRuns() ? std::min(end, NextHeadTick()) : end;
    if (HeadRuns() && !searches_.empty()) next = std::min(next, searches_.begin()->first);
    for (const Host& host : hosts_) {
      if (!host.worker || host.frozen) continue;
      next = std::min(next, host.worker->NextEvent());
      if (host.link == LinkId{} && head_) next = std::min(next, host.next_connect);
    }
    now_ = std::max(now_, next);
  }
}

void SimCluster::RunToEnd(const std::string& name) {
  for (const Instant limit = now_ + 24h; head_ && head_->Find(name); RunFor(500ms)) {
    if (now_ > limit) Crash("it never ends: " + Status(name).DebugString());
  }
}

void SimCluster::RunUntil(const std::function<bool()>& condition) {
  for (const Instant limit = now_ + 1h; !condition(); RunFor(100ms)) {
    if (now_ > limit) Crash("it never happens: " + Leftovers() + Describe().DebugString());
  }
}

std::string SimCluster::Leftovers() const {
  std::string text = disk_.rows.empty() ? "" : absl::StrCat(disk_.rows.size(), " rows; ");
  for (const Host& host : hosts_) {
    if (!host.worker) continue;
    SimWorld& world = host.worker->world();
    if (world.runtime().IsEmpty() && world.blobs() == 0) continue;
    absl::StrAppend(&text, "node ", host.worker->node().id() - 1, " has ", world.processes(),
                    " processes, ", world.blobs(), " blobs, and perhaps calls or objects; ");
  }
  return text;
}

Amounts SimCluster::Total() const {
  const ResourceMap total = head::TotalResources(head_->cluster());
  return {total.begin(), total.end()};
}

Amounts SimCluster::Available() const {
  const ResourceMap available = head::AvailableResources(head_->cluster());
  return {available.begin(), available.end()};
}

size_t SimCluster::Processes() const {
  size_t count = 0;
  for (const Host& host : hosts_) count += host.worker ? host.worker->processes() : 0;
  return count;
}

}  // namespace covey::sim
