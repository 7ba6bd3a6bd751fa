#include "tests/unit/head_runtime/stage.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/protocol.h"
#include "head/cluster/cluster_status.h"
#include "tests/support/proto.h"

namespace covey::head {
namespace {

internal::Amounts ToProto(const Amounts& amounts) {
  return Resources::FromMap(ResourceMap(amounts.begin(), amounts.end()))->ToProto();
}

}  // namespace

internal::Shape Wants(const Amounts& amounts) {
  internal::Shape shape;
  *shape.mutable_amounts() = ToProto(amounts);
  return shape;
}

internal::Shape NeedsIn(ObjectId group, const Amounts& amounts, int bundle) {
  internal::Shape shape = Wants(amounts);
  group.WriteTo(shape.mutable_in_group()->mutable_group());
  shape.mutable_in_group()->set_bundle(bundle);
  return shape;
}

Stage::Stage(const std::vector<Amounts>& nodes, bool is_private) : is_private_(is_private) {
  StartHead();
  for (const Amounts& resources : nodes) AddNode(resources);
}

// Nodes and the head.

int Stage::AddNode(const Amounts& resources, const std::string& more) {
  const int node = static_cast<int>(workers_.size());
  internal::NodeInfo& info = workers_.emplace_back().info = Proto<internal::NodeInfo>(more);
  info.set_id(Raw(NodeIdOf(node)));
  info.set_address(absl::StrCat("worker", node, ":1"));
  *info.mutable_total() = ToProto(resources);
  while (info.gpus_size() < info.total().gpu() / kWhole)
    info.add_gpus(absl::StrCat(info.gpus_size()));
  Connect(node);
  Settle();
  return node;
}

void Stage::Connect(int node) {
  Worker& worker = workers_[node];
  worker.link = LinkId{++last_number_};
  worker.welcomed = false;
  worker.heartbeat_due = true;
  worker.stream.Rewind();
}

void Stage::LoseNode(int node) {
  workers_[node].alive = false;
  std::erase_if(processes_, [&](const auto& entry) { return entry.second.node == node; });
  core().cluster().OnLinkClosed(std::exchange(workers_[node].link, {}));
  Settle();
}

void Stage::DrainNode(int node) {
  workers_[node].heartbeat.set_draining(true);
  workers_[node].heartbeat_due = true;
  Settle();
}

void Stage::BreakLink(int node) {
  core().cluster().OnLinkClosed(std::exchange(workers_[node].link, {}));
  FlushHead();
  Connect(node);
  Settle();
}

void Stage::SetStoredBytes(int node, int64_t bytes) {
  workers_[node].heartbeat.set_stored_bytes(bytes);
  workers_[node].heartbeat_due = true;
  Settle();
}

void Stage::StartHead() {
  ClusterOptions options = {.incarnation = ++head_lives_ << 32,
                            .last_node_number = static_cast<int>(workers_.size())};
  for (const auto& [number, record] : node_records_) options.nodes.push_back(record);
  for (const auto& [key, record] : rows_) {
    options.rows.emplace_back().set_key(key);
    options.rows.back().set_record(record);
  }
  core_ = std::make_unique<Core>(options, is_private_, now_);
  core().EndRecovery();
  core().cluster().Tick();
  ticked_ = now_;
  Check();
}

void Stage::RestartHead(int absent) {
  StartHead();
  for (int node = 0; node < std::ssize(workers_); ++node) {
    workers_[node].link = {};
    if (workers_[node].alive && node != absent) Connect(node);
  }
  Settle();
}

Core& Stage::core() {
  core_->SetTime(now_, absl::UnixEpoch());
  return *core_;
}

void Stage::RunFor(Duration duration) {
  for (const Instant end = now_ + duration; now_ < end; Settle()) {
    const Instant next_tick = ticked_ + core_->cluster().TickInterval();
    now_ = std::max(now_, std::min({end, next_tick, next_heartbeat_}));
    if (now_ >= next_heartbeat_) {
      next_heartbeat_ = now_ + 1s;
      for (Worker& worker : workers_) {
        worker.heartbeat_due = true;
        worker.stream.Tick();
      }
    }
    if (now_ >= next_tick) {
      core().cluster().Tick();
      ticked_ = now_;
    }
  }
}

void Stage::Stall(Duration duration) {
  ticked_ = now_ += duration;
  core().cluster().Tick();
  Settle();
}

// Messages.

internal::ToHead& Stage::Say(int node) { return *workers_[node].items.add_items(); }

void Stage::SayBytes(int node, const std::string& payload) { workers_[node].stream.Push(payload); }

void Stage::Settle() {
  for (bool busy = true; busy;) {
    busy = false;
    for (int node = 0; node < std::ssize(workers_); ++node) busy |= Send(node);
    busy |= FlushHead();
  }
}

bool Stage::Send(int node) {
  Worker& worker = workers_[node];
  if (worker.link == LinkId{}) return false;
  internal::WorkerMessage message = std::exchange(worker.message, {});
  if (worker.welcomed) {
    if (!worker.items.items().empty()) {
      worker.stream.Push(std::exchange(worker.items, {}).SerializeAsString());
    }
    worker.stream.TakeParcels(*message.mutable_parcels());
  } else {
    message.mutable_hello()->set_protocol_version(kProtocolVersion);
    *message.mutable_hello()->mutable_node() = worker.info;
  }
  if (std::exchange(worker.heartbeat_due, false)) {
    *message.mutable_heartbeat() = worker.heartbeat;
    for (const auto& [lease, process] : processes_) {
      if (process.node == node) message.mutable_heartbeat()->add_running(Raw(lease));
    }
  }
  if (message.ByteSizeLong() == 0) return false;
  message.set_number(++worker.last_message);
  link_error_.Update(core().cluster().OnMessage(worker.link, message));
  Check();
  return true;
}

bool Stage::FlushHead() {
  const Effects effects = core().Flush();
  Check();
  for (const internal::StoreBatch::NodeWrite& write : effects.writes.nodes()) {
    node_records_[write.node().number()] = write.node();
    if (write.lost()) node_records_.erase(write.node().number());
  }
  for (const internal::RuntimeRow& row : effects.writes.rows()) {
    rows_[row.key()] = row.record();
    if (row.record().empty()) rows_.erase(row.key());
  }
  for (const auto& [link, message] : effects.sends) {
    const auto worker = std::ranges::find(workers_, link, &Worker::link);
    if (worker != workers_.end()) Receive(static_cast<int>(worker - workers_.begin()), message);
  }
  for (const auto& [node, address] : effects.probes) {
    core().cluster().OnProbed(node, workers_[Raw(node) - 1].alive);
  }
  return !effects.sends.empty() || !effects.probes.empty();
}

void Stage::Receive(int node, const internal::HeadMessage& message) {
  Worker& worker = workers_[node];
  if (message.has_welcome()) {
    worker.welcomed = true;
    worker.welcome = message.welcome();
    if (worker.stream.epoch() != message.welcome().session()) Resync(node);
  }
  for (const internal::StartLease& start : message.starts()) {
    const LeaseId lease{start.lease()};
    if (ended_.contains(lease) || processes_.contains(lease)) continue;
    Process& process = processes_[lease] = {node, start.grant()};
    COVEY_CHECK(process.hosting.ParseFromString(start.launch().hosting()));
    if (process.hosting.has_actor()) Say(node).set_hosts(start.lease());
  }
  for (const internal::StopLease& stop : message.stops()) {
    const auto found = processes_.find(LeaseId{stop.lease()});
    if (found != processes_.end()) found->second.by_force = stop.force();
    if (stops_hang && found != processes_.end()) continue;
    Report(node, LeaseId{stop.lease()}, Proto<internal::Exit>("cause: STOPPED"));
  }
  for (const internal::Parcel& parcel : message.parcels()) {
    if (!worker.stream.Accept(parcel)) continue;
    internal::FromHeadItems items;
    COVEY_CHECK(items.ParseFromString(parcel.payload()));
    for (const internal::FromHead& item : items.items()) Hear(node, item);
  }
}

void Stage::Resync(int node) {
  Worker& worker = workers_[node];
  worker.stream = ReliableStream(worker.welcome.session());
  for (const ObjectId id : worker.held) id.WriteTo(Say(node).mutable_hold());
  for (const ObjectId id : worker.watched_actors) id.WriteTo(Say(node).mutable_watch_actor());
  for (const auto& [number, demand] : worker.demands) *Say(node).mutable_demand() = demand;
  for (const auto& [lease, process] : processes_) {
    if (process.node != node) continue;
    if (process.hosting.has_actor()) Say(node).set_hosts(Raw(lease));
    internal::ToHead::Lend& lend = *Say(node).mutable_lend();
    lend.set_lease(Raw(lease));
    lend.set_lent(process.lent);
  }
  if (on_new_session) on_new_session(node);
  Say(node).mutable_synced()->mutable_jobs()->Assign(worker.jobs.begin(), worker.jobs.end());
}

void Stage::Hear(int node, const internal::FromHead& item) {
  workers_[node].heard.push_back(item);
  if (on_heard) on_heard(node, item);
  if (item.has_answer()) answers_[item.answer().number()] = item.answer().reply();
  if (item.has_actor()) actors_[ObjectId::Of(item.actor().id())] = item.actor();
  if (item.has_ready()) values_[ObjectId::Of(item.ready().id())] = item.ready().value();
  if (item.has_notice()) notices_.push_back(item.notice().lines());
  if (item.has_node_lost()) Say(node).set_flushed(item.node_lost().number());
  if (item.has_refusal()) {
    refusals_[item.refusal().demand()] = item.refusal().failure();
    workers_[node].demands.erase(item.refusal().demand());
  }
  if (item.has_reclaim()) {
    const LeaseId lease = reclaimed_.emplace_back(LeaseId{item.reclaim()});
    if (honours_reclaims && processes_.contains(lease)) Report(processes_[lease].node, lease, {});
  }
}

void Stage::Report(int node, LeaseId lease, const internal::Exit& exit) {
  const auto process = processes_.extract(lease);
  ended_.insert(lease);
  workers_[node].heartbeat_due |= process && process.mapped().by_force.has_value();
  internal::LeaseReport& report = *workers_[node].message.add_reports();
  report.set_lease(Raw(lease));
  report.set_oldest(true);
  *report.mutable_exit() = exit;
}

void Stage::Check() const {
  if (checks_invariants) core_->CheckInvariants();
}

// What processes do.

internal::ControlReply Stage::Ask(const Caller& caller, const internal::Control& control) {
  const uint64_t number = ++last_number_;
  internal::ToHead::Ask& ask = *Say(caller.node).mutable_ask();
  ask.set_number(number);
  *ask.mutable_origin() = caller.origin;
  *ask.mutable_control() = control;
  Settle();
  return answers_.at(number);
}

internal::ControlReply Stage::Ask(const Caller& caller, const std::string& control) {
  return Ask(caller, Proto<internal::Control>(control));
}

Caller Stage::StartJob(int node, const std::string& more) {
  Caller driver = {node};
  internal::Job& job = *driver.origin.mutable_job();
  job = Proto<internal::Job>("name: 'train.py' name_space: 'home'");
  job.MergeFrom(Proto<internal::Job>(more));
  job.set_id(++last_number_);
  driver.origin.set_owner(job.id());
  driver.origin.set_depth(1);
  workers_[node].jobs.insert(job.id());
  internal::Control control;
  *control.mutable_start_job() = job;
  Ask(driver, control);
  return driver;
}

void Stage::EndJob(const Caller& driver) {
  workers_[driver.node].jobs.erase(driver.origin.job().id());
  if (workers_[driver.node].link != LinkId{})
    Say(driver.node).set_end_job(driver.origin.job().id());
  Settle();
}

internal::Control Stage::CreateActor(const Caller& caller, const std::string& class_name,
                                     const internal::Shape& shape, const std::string& more) {
  internal::Control control;
  internal::ActorSpec& spec = *control.mutable_create_actor()->mutable_spec();
  spec = Proto<internal::ActorSpec>(more);
  const ObjectId id = NewId(caller.node);
  id.WriteTo(spec.mutable_constructor()->mutable_id());
  spec.mutable_constructor()->set_name(class_name);
  *spec.mutable_shape() = shape;
  Hold(caller.node, id);
  return control;
}

ObjectId Stage::StartActor(const Caller& caller, const std::string& class_name,
                           const internal::Shape& shape, const std::string& more) {
  const internal::ControlReply reply = Ask(caller, CreateActor(caller, class_name, shape, more));
  if (reply.has_failure()) Crash(reply.failure().message());
  const ObjectId id = ObjectId::Of(reply.actor().id());
  workers_[caller.node].watched_actors.insert(id);
  id.WriteTo(Say(caller.node).mutable_watch_actor());
  Settle();
  return id;
}

void Stage::Kill(const Caller& caller, ObjectId actor, bool may_restart) {
  internal::Control control;
  actor.WriteTo(control.mutable_kill_actor()->mutable_actor());
  control.mutable_kill_actor()->set_may_restart(may_restart);
  Ask(caller, control);
}

void Stage::Hold(int node, ObjectId id) {
  workers_[node].held.insert(id);
  id.WriteTo(Say(node).mutable_hold());
}

void Stage::Release(int node, ObjectId id) {
  workers_[node].held.erase(id);
  workers_[node].watched_actors.erase(id);
  id.WriteTo(Say(node).mutable_release());
  Settle();
}

ObjectId Stage::StartGroup(const Caller& caller, const std::vector<Amounts>& bundles,
                           const std::string& more) {
  internal::Control control;
  internal::GroupSpec& spec = *control.mutable_create_group() = Proto<internal::GroupSpec>(more);
  const ObjectId id = NewId(caller.node);
  id.WriteTo(spec.mutable_id());
  spec.set_ready("ready");
  for (const Amounts& bundle : bundles) *spec.add_bundles() = ToProto(bundle);
  Hold(caller.node, id);
  const internal::ControlReply reply = Ask(caller, control);
  if (reply.has_failure()) Crash(reply.failure().message());
  id.WriteTo(Say(caller.node).mutable_watch()->mutable_id());
  Settle();
  return id;
}

internal::GroupState Stage::DescribeGroup(const Caller& caller, ObjectId group) {
  internal::Control control;
  group.WriteTo(control.mutable_describe_group());
  return Ask(caller, control).groups(0);
}

void Stage::RemoveGroup(const Caller& caller, ObjectId group) {
  internal::Control control;
  group.WriteTo(control.mutable_remove_group());
  Ask(caller, control);
}

Queue Stage::Demand(const Caller& caller, const std::string& name, const internal::Shape& shape,
                    int leases) {
  const Queue queue = {caller.node, ++last_number_};
  internal::ToHead::Demand& demand = workers_[caller.node].demands[queue.number];
  demand.set_number(queue.number);
  demand.set_name(name);
  *demand.mutable_origin() = caller.origin;
  *demand.mutable_profile()->mutable_shape() = shape;
  Redemand(queue, leases);
  return queue;
}

void Stage::Redemand(const Queue& queue, int leases) {
  internal::ToHead::Demand& demand = workers_[queue.node].demands.at(queue.number);
  demand.set_leases(leases);
  demand.set_waiting(leases);
  *Say(queue.node).mutable_demand() = demand;
  Settle();
}

void Stage::Lend(LeaseId lease, bool lent) {
  Process& process = processes_.at(lease);
  process.lent = lent;
  internal::ToHead::Lend& lend = *Say(process.node).mutable_lend();
  lend.set_lease(Raw(lease));
  lend.set_lent(lent);
  Settle();
}

void Stage::Exit(LeaseId lease, const std::string& exit) {
  Exit(lease, Proto<internal::Exit>(exit));
}

void Stage::Exit(LeaseId lease, const internal::Exit& exit) {
  Report(processes_.at(lease).node, lease, exit);
  Settle();
}

// What a test can see.

Caller Stage::In(LeaseId lease) const {
  const Process& process = processes_.at(lease);
  Caller caller = {process.node, process.hosting.origin()};
  caller.origin.set_depth(caller.origin.depth() + 1);
  if (process.hosting.has_actor()) caller.origin.set_owner(Raw(lease));
  return caller;
}

std::vector<LeaseId> Stage::LeasesOf(const Queue& queue) const {
  std::vector<LeaseId> leases;
  for (const auto& [lease, process] : processes_) {
    if (process.hosting.tasks().demand() == queue.number) leases.push_back(lease);
  }
  return leases;
}

const internal::Value* Stage::ValueOf(ObjectId id) const {
  return values_.contains(id) ? &values_.at(id) : nullptr;
}

const internal::Failure* Stage::RefusalOf(const Queue& queue) const {
  return refusals_.contains(queue.number) ? &refusals_.at(queue.number) : nullptr;
}

Amounts Stage::Total() const {
  const ResourceMap total = TotalResources(core_->cluster());
  return {total.begin(), total.end()};
}

Amounts Stage::Available() const {
  const ResourceMap available = AvailableResources(core_->cluster());
  return {available.begin(), available.end()};
}

}  // namespace covey::head
