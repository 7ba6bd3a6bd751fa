#include "head/autoscale/autoscaler.h"

#include <algorithm>
#include <map>
#include <tuple>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds(400);

struct Backlog {
  const Request* request = nullptr;
  size_t count = 0;
};

// What waits and could go to a new node. The hardest to place comes first, so that the rest can
// fill what its nodes have left.
std::vector<Backlog> FindBacklogs(const Cluster& cluster) {
  std::vector<Backlog> backlogs;
  for (const auto& [number, line] : cluster.scheduler().waiting()) {
    if (!cluster.table().ReachOf(*line->request).any_node) continue;
    Backlog& backlog = backlogs.emplace_back(Backlog{line->request});
    for (const auto& [leases, turn, tenant] : line->queue) {
      backlog.count += cluster.scheduler().Find(tenant)->Backlog();
    }
  }
  std::ranges::stable_sort(backlogs, std::greater(), [](const Backlog& backlog) {
    const Resources& amounts = backlog.request->amounts;
    return std::tuple(amounts.Get(kGpu), amounts.entries().size(), amounts.Get(kCpu));
  });
  return backlogs;
}

double ToSeconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

NodeAutoscaler::NodeAutoscaler(AutoscalerSettings settings, uint64_t incarnation, Cluster& cluster,
                               Runtime& runtime, std::vector<std::string>& log)
    : settings_(std::move(settings)),
      cluster_(cluster),
      runtime_(runtime),
      log_(log),
      fleet_(settings_, runtime.TakeAutoscalerRecords(), incarnation, cluster,
             runtime.context().rows, log),
      wanted_before_(settings_.types.size()) {
  cluster_.SetSupplier(*this);
  for (const auto& [id, node] : cluster_.members().nodes()) changed_nodes_.insert(id);
  TakeStock();
}

Outlook NodeAutoscaler::OutlookFor(const Request& request) const {
  return stock_->Assess(request).outlook;
}

std::string NodeAutoscaler::ExplainOutlook(const Request& request) const {
  return stock_->Explain(request);
}

void NodeAutoscaler::TakeStock() {
  Stock stock(settings_, fleet_, cluster_);
  if (stock_ != stock) cluster_.OnOutlookChanged();
  stock_.emplace(std::move(stock));
  is_stale_ = false;
}

void NodeAutoscaler::Settle() {
  while (!changed_nodes_.empty()) {
    const NodeId id = changed_nodes_.extract(changed_nodes_.begin()).value();
    const auto found = cluster_.members().nodes().find(id);
    if (found == cluster_.members().nodes().end()) continue;
    const Node& node = found->second;
    if (const Launch* joined = fleet_.Observe(node)) Inspect(*joined, node);
    is_stale_ |= !node.record.info().launch().empty();
  }
  if (is_stale_) TakeStock();
}

// A node that is not what its type promises would be asked for again and again, so it is a failure.
void NodeAutoscaler::Inspect(const Launch& launch, const Node& node) {
  if (!launch.type) return;
  const NodeType& type = settings_.types[*launch.type];
  NodeType actual = {.resources = Resources::FromProto(node.record.info().total())};
  if (node.end != kNever) actual.time_limit = node.end - cluster_.now();
  const std::string error =
      absl::StrCat(node.name(), " joined with only ", FormatResources(actual.resources.ToMap()),
                   actual.time_limit ? " for " + FormatDuration(*actual.time_limit) : "",
                   ", and its type has ", FormatResources(type.resources.ToMap()),
                   type.time_limit ? " for " + FormatDuration(*type.time_limit) : "");

  Resources promised = type.resources;
  promised.Set(kMemory, promised.Get(kMemory) / 10 * 9);
  if (!actual.resources.Covers(promised)) {
    fleet_.Blame(launch, error);
    return fleet_.Stop(launch.record.name(), error);
  }
  if (actual.time_limit) *actual.time_limit += kTimeToSettleIn;
  const auto is_let_down = [&](const Backlog& backlog) {
    return CouldServe(type, *backlog.request) && !CouldServe(actual, *backlog.request);
  };
  const bool may_fall_short = actual.time_limit || !actual.resources.Covers(type.resources);
  if (may_fall_short && std::ranges::any_of(FindBacklogs(cluster_), is_let_down)) {
    return fleet_.Blame(launch, error);
  }
  fleet_.Credit(launch);
}

bool NodeAutoscaler::Look(absl::Time date) {
  if (cluster_.now() < next_look_) return false;
  next_look_ = cluster_.now() + kLookInterval;
  fleet_.Tick();
  TakeStock();
  // Until then it is not known what waits, nor which nodes have room.
  if (runtime_.recovering()) return true;

  for (size_t type = 0; type < settings_.types.size(); ++type) {
    std::vector<int> missing(settings_.types.size());
    missing[type] = settings_.types[type].min - stock_->staying(type);
    Grow(missing, date);
  }
  // What waits only for a moment is not worth a node.
  std::vector<int> wanted = Plan();
  std::vector<int> lasting = std::exchange(wanted_before_, wanted);
  for (size_t type = 0; type < wanted.size(); ++type) {
    lasting[type] = std::min(lasting[type], wanted[type]);
  }
  Grow(lasting, date);
  Shrink();
  MakeRoom();
  return true;
}

std::vector<int> NodeAutoscaler::Plan() {
  std::vector<int> wanted(settings_.types.size());
  const std::vector<Backlog> backlogs = FindBacklogs(cluster_);
  if (backlogs.empty()) return wanted;

  Forecast forecast(settings_.types, stock_->allowance());
  std::map<size_t, std::string> names;
  for (const auto& [id, pool] : cluster_.table().nodes()) {
    if (!pool.closed_reason.empty()) continue;
    const size_t index = forecast.AddJoined(pool, cluster_.now());
    const std::string& name = cluster_.members().FindLive(id)->record.info().launch();
    if (fleet_.all().contains(name)) names[index] = name;
  }
  for (const auto& [name, launch] : fleet_.all()) {
    if (launch.type && launch.stage() == Launch::Stage::kStarting) {
      names[forecast.AddComing(*launch.type)] = name;
    }
  }
  for (const auto& [request, count] : backlogs) {
    const std::vector<bool> eligible = stock_->EligibleFor(*request);
    if (!eligible.empty()) forecast.Hold(*request, count, eligible);
  }

  for (const auto& [index, name] : names) {
    if (forecast.hosts()[index].is_used) fleet_.MarkNeeded(name);
  }
  for (const Forecast::Host& host : forecast.hosts()) {
    if (host.is_new) ++wanted[*host.type];
  }
  return wanted;
}

void NodeAutoscaler::Grow(const std::vector<int>& wanted, absl::Time date) {
  for (size_t type = 0; type < wanted.size(); ++type) {
    const Allowance& allowance = stock_->allowance();
    const int count = std::min({wanted[type], allowance.of_type[type], allowance.in_all});
    for (int i = 0; i < count; ++i) fleet_.Add(type, date);
    if (count > 0) TakeStock();
  }
}

std::optional<Instant> NodeAutoscaler::IdleSince(const Launch& launch) const {
  if (!Stays(launch, cluster_.members()) || launch.needed_at == cluster_.now()) return std::nullopt;
  if (launch.stage() == Launch::Stage::kStarting) return launch.needed_at;
  const Pool* pool = cluster_.table().FindNode(launch.node());
  if (!pool || !pool->leases.empty()) return std::nullopt;
  return std::max(pool->last_used, launch.needed_at);
}

void NodeAutoscaler::Dismiss(const Launch& launch, const std::string& why) {
  log_.push_back(absl::StrCat("giving back ", launch.record.name(), ": ", why));
  if (launch.stage() == Launch::Stage::kStarting) return fleet_.Stop(launch.record.name(), why);
  cluster_.Drain(launch.node());
}

void NodeAutoscaler::Shrink() {
  std::vector<const Launch*> idle;
  for (const auto& [name, launch] : fleet_.all()) {
    const std::optional<Instant> since = IdleSince(launch);
    if (since && cluster_.now() - *since >= settings_.idle_timeout) idle.push_back(&launch);
  }
  // Those that have yet to join go first, and then the youngest.
  std::ranges::reverse(idle);
  std::ranges::stable_sort(idle, {}, &Launch::stage);
  std::vector<int> spare(settings_.types.size());
  for (size_t type = 0; type < spare.size(); ++type) {
    spare[type] = stock_->staying(type) - settings_.types[type].min;
  }
  for (const Launch* launch : idle) {
    if (launch->type && spare[*launch->type] <= 0) continue;
    const bool has_joined = launch->stage() == Launch::Stage::kJoined;
    if (has_joined && !runtime_.WhyNeeded(launch->node()).empty()) continue;
    if (launch->type) --spare[*launch->type];
    Dismiss(*launch, has_joined ? "it is idle" : "nothing waits for it");
    is_stale_ = true;
  }
  if (is_stale_) TakeStock();
}

// An idle node need not wait for its timeout if it holds the place of one that is wanted.
void NodeAutoscaler::MakeRoom() {
  if (stock_->some_leave()) return;
  for (const auto& [request, count] : FindBacklogs(cluster_)) {
    if (OutlookFor(*request) != Outlook::kAtLimit) continue;
    const std::vector<bool> eligible = stock_->EligibleFor(*request);
    bool some_type_has_room = false;
    for (size_t type = 0; type < eligible.size(); ++type) {
      some_type_has_room |= eligible[type] && !stock_->IsFull(type);
    }
    for (const auto& [name, launch] : fleet_.all()) {
      if (!IdleSince(launch) || !runtime_.WhyNeeded(launch.node()).empty()) continue;
      const Pool* pool = cluster_.table().FindNode(launch.node());
      const bool helps = launch.type && eligible[*launch.type]
                             ? pool && !cluster_.table().Lasts(*pool, request->scope)
                             : some_type_has_room && stock_->allowance().in_all <= 0 &&
                                   (!launch.type || stock_->staying(*launch.type) >
                                                        settings_.types[*launch.type].min);
      if (!helps) continue;
      Dismiss(launch, "another node is needed in its place");
      return TakeStock();
    }
  }
}

v1::AutoscalerStatus NodeAutoscaler::Describe(absl::Time date) const {
  v1::AutoscalerStatus status;
  status.set_provider(settings_.provider);
  status.set_error(fleet_.survey_error());
  for (size_t i = 0; i < settings_.types.size(); ++i) {
    const NodeType& type = settings_.types[i];
    const TrackRecord& track = fleet_.track_record(i);
    v1::AutoscalerStatus::NodeType& described = *status.add_types();
    described.set_name(type.name);
    *described.mutable_resources() = type.resources.ToMap();
    described.set_min(type.min);
    described.set_max(type.max);
    described.set_error(track.error);
    described.set_failures(track.failures);
    if (track.failures > 0) {
      described.set_retry_seconds(std::max(0.0, ToSeconds(track.retry_at - cluster_.now())));
    }
  }
  for (const auto& [name, launch] : fleet_.all()) {
    using Described = v1::AutoscalerStatus::Launch;
    Described& described = *status.add_launches();
    described.set_name(name);
    described.set_type(launch.record.type());
    described.set_handle(launch.record.handle());
    described.set_state_reason(launch.reason);
    described.set_age_seconds(
        std::max<int64_t>(0, absl::ToUnixSeconds(date) - launch.record.asked_seconds()));
    const auto node = cluster_.members().nodes().find(launch.node());
    if (node != cluster_.members().nodes().end()) described.set_node(node->second.name());
    if (launch.stage() != Launch::Stage::kJoined) {
      described.set_state(launch.record.stopping() ? Described::STOPPING : Described::STARTING);
    } else if (!cluster_.members().FindLive(launch.node())) {
      described.set_state(Described::DRAINING);
      described.set_state_reason("its node is lost, and is stopped unless it returns soon");
    } else if (!Stays(launch, cluster_.members())) {
      described.set_state(Described::DRAINING);
    } else {
      described.set_state(Described::JOINED);
      const std::string need = IdleSince(launch) ? runtime_.WhyNeeded(launch.node()) : "";
      if (!need.empty()) described.set_state_reason(absl::StrCat("it is idle, but ", need));
    }
  }
  return status;
}

void NodeAutoscaler::CheckInvariants() const { fleet_.CheckInvariants(); }

}  // namespace covey::head
