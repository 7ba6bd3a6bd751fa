#include "tests/sim/sim_cluster.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "head/cluster/cluster_status.h"
#include "head/objects/object_directory.h"

namespace covey::sim {

constexpr Duration kReconnectDelay = 100ms;
constexpr Duration kSearchTime = 30ms;
constexpr int kMostRounds = 10'000;

SimCluster::SimCluster(const Options& options)
    : program([](const Started& trial) { return Script{.last_output = "y=" + trial.x}; }),
      options_(options) {
  StartHead();
  for (int i = 0; i < options.nodes; ++i) AddNode({{"CPU", options.cpus}, {"GPU", options.gpus}});
}

void SimCluster::After(Duration delay, std::function<void()> act) {
  acts_.emplace(now_ + delay, std::move(act));
}

void SimCluster::AnswerHead(Duration delay, std::function<void(head::Core&)> event) {
  answers_.emplace(now_ + delay, std::move(event));
}

int SimCluster::AddNode(const Amounts& resources, const std::string& launch,
                        std::optional<Duration> time_limit) {
  const int index = static_cast<int>(hosts_.size());
  const Resources total = *Resources::FromMap(ResourceMap(resources.begin(), resources.end()));
  internal::NodeInfo node;
  node.set_id(index + 1);
  node.set_launch(launch);
  *node.mutable_total() = total.ToProto();
  for (int gpu = 0; gpu < total.Get(kGpu) / kWhole; ++gpu) node.add_gpus(absl::StrCat("GPU-", gpu));
  node.set_address(absl::StrCat("host", index, ":1"));
  const auto run = [this](const Started& trial) {
    started_.push_back(trial);
    return program(trial);
  };
  const auto has_blob = std::bind_front(&SimCluster::HasBlob, this, index);
  Host& host = hosts_.emplace_back();
  host.number = index;
  host.worker = std::make_unique<SimWorker>(index, node, run, static_cast<HeadServices&>(*this),
                                            programs_, now_, has_blob);
  host.is_launched = !launch.empty();
  if (time_limit) host.worker->core().DrainAt(now_ + *time_limit);
  Settle();
  return index;
}

bool SimCluster::HasBlob(int asker, NodeId holder, BlobId blob) const {
  if (holder == kHeadsCopy) return HeadRuns() && IsInReach(asker) && disk_.blobs.contains(blob);
  const Host& host = hosts_[Raw(holder) - 1];
  if (IsCut(asker, host.number) || IsCut(host.number, asker)) return false;
  return host.worker && !host.frozen && host.worker->world().HasBlob(blob);
}

Duration SimCluster::UploadTime() { return latency ? 20 * latency() : Duration(); }

absl::Status SimCluster::StoreBlob(ObjectId object, BlobId blob) {
  if (!HeadRuns()) return absl::UnavailableError("");
  if (!Head().objects().SizeIfWanted(object, blob)) return absl::OkStatus();
  if (disk_is_full_) return absl::AbortedError("No space left on device");
  disk_.blobs.insert(blob);
  if (!MayWrite()) return absl::UnavailableError("");
  Head().objects().OnUploaded(object, blob);
  return absl::OkStatus();
}

bool SimCluster::HeadKeeps(int64_t number) const {
  return std::ranges::any_of(disk_.blobs,
                             [&](BlobId blob) { return programs_.blobs.at(blob) == number; });
}

void SimCluster::StartDriver(int node, const Body& main) {
  hosts_[node].worker->world().StartDriver(main);
  Settle();
}

void SimCluster::KillDrivers(int node) {
  hosts_[node].worker->world().KillDrivers();
  Settle();
}

void SimCluster::KillProcess(int node, size_t n) {
  hosts_[node].worker->KillProcess(n);
  Settle();
}

void SimCluster::PauseProcess(int node, size_t n, Duration duration) {
  hosts_[node].worker->PauseProcess(n, now_, duration);
}

void SimCluster::KillNode(int node) {
  hosts_[node].worker.reset();
  BreakLink(node);
}

void SimCluster::DrainNode(int node) {
  if (hosts_[node].worker) hosts_[node].worker->core().Drain(now_);
  Settle();
}

void SimCluster::OrderDrain(int node) {
  // One that has yet to join is not known.
  Head().cluster().Drain(Hex(node + 1)).status().IgnoreError();
  Settle();
}

void SimCluster::BreakLink(int node) {
  CloseLink(hosts_[node]);
  Settle();
}

void SimCluster::BreakPeerLinks(int node) {
  hosts_[node].parcels.clear();
  for (Host& host : hosts_) {
    if (host.worker && host.number != node) host.worker->world().BreakLinkTo(NodeId(node + 1));
  }
  Settle();
}

void SimCluster::FillHeadsDisk(bool full) {
  disk_is_full_ = full;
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
  unwritten_.reset();
  spare_blobs_.clear();
  answers_.clear();
  for (Host& host : hosts_) CloseLink(host);
  closed_links_.clear();
}

bool SimCluster::MayWrite() {
  if (writes_left_ == 0) LoseHead();
  if (writes_left_) --*writes_left_;
  return head_is_up();
}

void SimCluster::CutHeadsPower() {
  LoseHead();
  disk_.LoseUnsynced();
  Settle();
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
  if (autoscaler) Head().StartAutoscaler(*autoscaler);
  std::erase_if(disk_.blobs, [&](BlobId blob) { return !Head().objects().HasFile(blob); });
  Head().objects().ForgetFilesBut(disk_.blobs);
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
  head_->SetTime(now_, absl::UnixEpoch() + absl::FromChrono(now_.time_since_epoch() + date_shift_));
  return *head_;
}

void SimCluster::CloseLink(Host& host) {
  if (std::exchange(host.link_is_open, false)) closed_links_.push_back(host.link);
  host.up = {};
  host.down = {};
}

template <typename Message>
std::vector<Message> SimCluster::Wire<Message>::Take(Instant now) {
  std::vector<Message> arrived;
  for (; NextArrival() <= now; messages.pop_front()) {
    arrived.push_back(std::move(messages.front().second));
  }
  return arrived;
}

template <typename Message>
void SimCluster::Send(int from, int to, Wire<Message>& wire, const Message& message,
                      const std::function<Fate(const Message&)>& fate) {
  if (IsCut(from, to)) return;
  const Fate chosen = fate ? fate(message) : Fate::kDeliver;
  if (chosen == Fate::kDeliverAfterNext) wire.held_back = message;
  if (chosen == Fate::kDrop || chosen == Fate::kDeliverAfterNext) return;
  const Instant arrival = latency ? now_ + latency() : now_;
  wire.messages.emplace_back(arrival, message);
  if (chosen == Fate::kRepeat) wire.messages.emplace_back(arrival, message);
  if (wire.held_back) wire.messages.emplace_back(arrival, *std::exchange(wire.held_back, {}));
}

void SimCluster::Observe(int from, int to, const google::protobuf::Message& message) const {
  if (on_message) on_message(from, to, message);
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
    for (const internal::WorkerMessage& message : host.up.Take(now_)) {
      Observe(host.number, kHead, message);
      COVEY_CHECK(cluster.OnMessage(host.link, message).ok());
      head_->CheckInvariants();
    }
  }
  while (!answers_.empty() && answers_.begin()->first <= now_) {
    answers_.extract(answers_.begin()).mapped()(*head_);
  }
  if (unwritten_ && disk_is_full_) return false;
  return FlushHead();
}

bool SimCluster::FlushHead() {
  const bool is_late = unwritten_.has_value();
  head::Effects effects = is_late ? *std::exchange(unwritten_, {}) : head_->Flush();
  head_->CheckInvariants();
  for (head::SearchJob& job : head_->TakeSearches()) {
    AnswerHead(kSearchTime,
               [job = std::move(job)](head::Core& head) { head.OnSuggested(job, job.run()); });
  }
  if (!is_late) spare_blobs_ = head_->objects().TakeSpareFiles();
  if (!is_late) provider_calls_ = head_->TakeProviderCalls();
  if (!spare_blobs_.empty()) effects.writes.set_sync_rows(true);
  if (disk_is_full_ && effects.writes.ByteSizeLong() > 0) {
    unwritten_ = std::move(effects);
    return false;
  }
  if (!disk_.Apply(effects.writes, [this] { return MayWrite(); })) return true;
  for (const BlobId blob : std::exchange(spare_blobs_, {})) {
    if (!head_->objects().HasFile(blob)) disk_.blobs.erase(blob);
  }
  // What is stored may never be sent.
  if (effects.writes.ByteSizeLong() > 0 && dies_before_sending && dies_before_sending()) {
    LoseHead();
    return true;
  }
  for (Host& host : hosts_) {
    for (const auto& [link, message] : effects.sends) {
      if (link != host.link || !host.link_is_open) continue;
      Send(kHead, host.number, host.down, message, to_worker);
    }
    if (std::ranges::count(effects.closes, host.link) > 0) CloseLink(host);
  }
  for (const auto& [node, address] : effects.probes) {
    const Host& host = hosts_[Raw(node) - 1];
    if (!IsInReach(host.number)) continue;
    const bool accepted = host.worker && !options_.ports_are_blocked;
    AnswerHead(latency ? latency() : Duration(),
               [id = node, accepted](head::Core& head) { head.cluster().OnProbed(id, accepted); });
  }
  if (on_provider_calls) on_provider_calls(std::exchange(provider_calls_, {}));
  return is_late || !effects.sends.empty() || !effects.closes.empty() || !effects.probes.empty();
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
  for (const internal::HeadMessage& message : host.down.Take(now_)) {
    Observe(kHead, host.number, message);
    runtime.OnHeadMessage(message);
    core.CheckInvariants();
  }
  for (auto& [from, wire] : host.parcels) {
    internal::Peer peer;
    peer.set_node(Raw(from));
    const std::vector<internal::Parcel> parcels = wire.Take(now_);
    if (parcels.empty()) continue;
    for (const internal::Parcel& parcel : parcels) Observe(Raw(from) - 1, host.number, parcel);
    runtime.OnParcels(peer, {parcels.begin(), parcels.end()});
  }
  bool busy = host.worker->Run(now_);
  busy |= SendParcels(host);
  const std::optional<internal::WorkerMessage> message = runtime.TakeHeadMessage();
  if (message && host.link_is_open) Send(host.number, kHead, host.up, *message, to_head);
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
    Host& other = hosts_[Raw(peer) - 1];
    auto& wire = other.parcels[NodeId{host.worker->node().id()}];
    for (const internal::Parcel& parcel : parcels) {
      Send(host.number, other.number, wire, parcel, to_peer);
    }
  }
  return !peers.empty();
}

void SimCluster::Settle() {
  if (std::exchange(settling_, true)) return;
  int rounds = 0;
  for (bool busy = true; std::exchange(busy, false);) {
    if (++rounds > kMostRounds) Crash("messages go round and round without end");
    for (int node = kHead; node < nodes(); ++node) {
      if (!(node == kHead ? StepHead() : StepHost(hosts_[node]))) continue;
      busy = true;
      if (after_event) after_event();
    }
  }
  settling_ = false;
}

Instant SimCluster::NextEvent() const {
  Instant next = HeadRuns() ? NextHeadTick() : kNever;
  if (HeadRuns() && !answers_.empty()) next = std::min(next, answers_.begin()->first);
  if (!acts_.empty()) next = std::min(next, acts_.begin()->first);
  for (const Host& host : hosts_) {
    if (HeadRuns()) next = std::min(next, host.up.NextArrival());
    if (!host.worker || host.frozen) continue;
    next = std::min({next, host.worker->NextEvent(), host.down.NextArrival()});
    for (const auto& [from, wire] : host.parcels) next = std::min(next, wire.NextArrival());
    if (host.link == LinkId{} && head_) next = std::min(next, host.next_connect);
  }
  return next;
}

void SimCluster::RunFor(Duration duration) {
  for (const Instant end = now_ + duration; now_ < end; Settle()) {
    now_ = std::max(now_, std::min(end, NextEvent()));
    while (!acts_.empty() && acts_.begin()->first <= now_) acts_.extract(acts_.begin()).mapped()();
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
  if (!disk_.blobs.empty()) absl::StrAppend(&text, disk_.blobs.size(), " files of objects; ");
  for (const Host& host : hosts_) {
    if (!host.worker) continue;
    SimWorld& world = host.worker->world();
    if (world.runtime().IsEmpty() && world.blobs() == 0) continue;
    absl::StrAppend(&text, "node ", host.worker->node().id() - 1, " has ", world.processes(),
                    " processes, ", world.blobs(), " blobs, and perhaps calls or objects; ");
  }
  return text;
}

SimWorld* SimCluster::world(int node) const {
  return hosts_[node].worker ? &hosts_[node].worker->world() : nullptr;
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
