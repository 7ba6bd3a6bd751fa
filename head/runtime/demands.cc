#include "head/runtime/demands.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"
#include "head/runtime/cut_off_nodes.h"

namespace covey::head {
namespace {

using internal::Failure;

// For the running tasks of a worker that shuts down.
constexpr Duration kTaskGrace = std::chrono::seconds(5);

// A caller that gives a lease back lowers its demand too, but that word may be seconds late. Until
// it comes, each new lease comes straight back. Only this many are tried again in a tick.
constexpr size_t kMostReturns = 8;

void TellRefusal(Mail& mail, NodeId node, uint64_t number, Failure failure) {
  internal::FromHead::Refusal& refusal = *mail.Tell(node).mutable_refusal();
  refusal.set_demand(number);
  *refusal.mutable_failure() = std::move(failure);
}

}  // namespace

class Demands::Queue final : public Occupant {
 public:
  Queue(Demands& demands, internal::Hosting hosting, std::string name)
      : Occupant(demands.context_, demands.groups_),
        demands_(demands),
        hosting_(std::move(hosting)),
        name_(std::move(name)) {
    launch_.set_grace_ms(ToMillis(kTaskGrace));
    launch_.set_hosting(hosting_.SerializeAsString());
  }

  std::optional<Failure> Start() {
    const std::optional<Parent> parent = context().jobs.ParentOf(origin());
    if (!parent)
      return MakeFailure(Failure::OWNER_DIED, Title() + " cannot start: its owner has ended");
    return Occupy(*parent, {"tasks", name_}, hosting_.tasks().profile().shape(),
                  Tenure::kUntilReclaimed, key().first);
  }

  void Update(const internal::ToHead::Demand& item) {
    // The worker had not yet heard of a refusal.
    if (wanted_ == 0 && !item.has_origin()) return;
    wanted_ = item.leases();
    waiting_ = item.waiting();
    unconfirmed_.clear();
    returns_ = 0;
    if (!item.name().empty() && item.name() != name_) {
      name_ = item.name();
      context().cluster.Rename(owner(), name_);
    }
    context().cluster.Reconsider(owner());
    FinishIfIdle();
  }

  void OnTick() {
    if (cut_off_.Expire(context().cluster.now())) context().cluster.Shun(owner(), cut_off_.nodes());
    if (std::exchange(returns_, 0) >= kMostReturns) context().cluster.Reconsider(owner());
  }

  bool Restore(const internal::LeaseRecord& record) {
    const LeaseId lease{record.lease()};
    const bool restored =
        context().cluster.Restore(owner(), lease, ToAllocation(record), {owner(), launch_});
    if (restored) leases_.emplace(lease, NodeId{record.node()});
    FinishIfIdle();
    return restored;
  }

  Key key() const { return {NodeId{hosting_.tasks().caller().node()}, hosting_.tasks().demand()}; }
  bool is_idle() const { return wanted_ == 0 && leases_.empty(); }

  std::string Title() const override { return "task " + name_; }

  size_t Wants() const override {
    if (AwaitsGroup() || returns_ >= kMostReturns) return 0;
    return wanted_ <= leases_.size() ? 0 : wanted_ - leases_.size();
  }

  size_t Backlog() const override { return std::max<size_t>(Wants(), waiting_); }

  std::string WaitReason() const override {
    if (wanted_ <= leases_.size()) return waiting_ > 0 ? WhyCutOff() : "";
    std::string reason = returns_ >= kMostReturns
                             ? Title() + " waits for word from its caller, whose leases come back"
                             : Occupant::WaitReason();
    if (!reason.empty() && waiting_ > 1)
      absl::StrAppend(&reason, "; ", waiting_, " such tasks wait");
    return reason;
  }

  std::optional<Starved> Starves(const DeadlockDetector::Leases& stuck) const override {
    const bool all_stuck =
        std::ranges::all_of(leases_, [&](const auto& held) { return stuck.contains(held.first); });
    return wanted_ > 0 && all_stuck ? Occupant::Starves(stuck) : std::nullopt;
  }

  Work OnGranted(LeaseId lease, const Allocation& allocation,
                 const std::string& /*node*/) override {
    leases_.emplace(lease, allocation.node);
    if (hosting_.tasks().profile().max_calls() == 0) unconfirmed_.insert(lease);
    context().rows.Put(Rows::Kind::kTasks, Hex(Raw(lease)), [&](internal::RuntimeRecord& row) {
      *row.mutable_tasks()->mutable_lease() = ToRecord(lease, allocation);
      *row.mutable_tasks()->mutable_hosting() = hosting_;
      row.mutable_tasks()->set_name(name_);
    });
    return {owner(), launch_};
  }

  void OnReport(LeaseId lease, const internal::LeaseReport& report) override {
    if (!report.has_exit()) return;
    if (report.exit().cause() == internal::Exit::NOT_STARTED) {
      Refuse(Failure::ENVIRONMENT, absl::StrCat(Title(), " cannot start: ", report.exit().error()));
    }
    const internal::Exit& exit = report.exit();
    if (exit.cut_off()) OnCutOff(leases_.at(lease));
    const bool is_clean =
        exit.cause() == internal::Exit::FINISHED && exit.status() == 0 && exit.signal() == 0;
    if (is_clean && unconfirmed_.contains(lease) && ++returns_ == kMostReturns) {
      context().cluster.Reconsider(owner());
    }
    Forget(lease);
  }

  void OnLost(LeaseId lease, const std::string& /*why*/) override { Forget(lease); }

  void OnReclaimed(LeaseId lease) override {
    unconfirmed_.erase(lease);
    context().mail.Tell(key().first).set_reclaim(Raw(lease));
  }

  void OnEnded(const Ending& ending) override {
    Close(Failure::OWNER_DIED, absl::StrCat(Title(), " ", EndedWithOwner(ending)));
  }

 private:
  const internal::Origin& origin() const override { return hosting_.origin(); }

  void GiveUp(const std::string& message) override {
    Refuse(Failure::TASK_UNSCHEDULABLE, message);
    FinishIfIdle();
  }

  void OnGroupRemoved(const std::string& why) override {
    Close(Failure::GROUP_REMOVED, absl::StrCat(Title(), " cannot start: ", why));
  }

  void Refuse(Failure::Kind kind, const std::string& message) {
    if (std::exchange(wanted_, 0) == 0) return;
    TellRefusal(context().mail, key().first, key().second, MakeFailure(kind, message));
  }

  // Its leases are being killed. If the worker demands again, that is a new queue.
  void Close(Failure::Kind kind, const std::string& message) {
    Refuse(kind, message);
    Unlist();
    FinishIfIdle();
  }

  void OnCutOff(NodeId node) {
    Cluster& cluster = context().cluster;
    const Node* host = cluster.members().FindLive(node);
    const Node* caller = cluster.members().FindLive(key().first);
    if (!host || !caller) return;
    std::string why = absl::StrCat(host->name(), " could not reach ", caller->name(), " at ",
                                   caller->record.info().address(), ", which made the call");
    context().jobs.Notify(JobId{origin().job().id()}, why, [&] {
      return absl::StrCat(Title(), " goes to another node if one fits, and else waits: ", why);
    });
    cut_off_.Add(node, std::move(why), cluster.now());
    cluster.Shun(owner(), cut_off_.nodes());
  }

  std::string WhyCutOff() const {
    for (const auto& [lease, node] : leases_) {
      const std::string why = cut_off_.Why(node);
      if (!why.empty()) return absl::StrCat(Title(), " waits for the only node that fits: ", why);
    }
    return "";
  }

  void Unlist() {
    if (demands_.Find(key()) == this) demands_.open_.erase(key());
  }

  void Forget(LeaseId lease) {
    leases_.erase(lease);
    unconfirmed_.erase(lease);
    context().rows.Erase(Rows::Kind::kTasks, Hex(Raw(lease)));
    FinishIfIdle();
  }

  void FinishIfIdle() {
    if (!is_idle()) return;
    Unlist();
    demands_.over_.push_back(std::move(demands_.queues_.extract(owner()).mapped()));
    Leave();
  }

  Demands& demands_;
  const internal::Hosting hosting_;
  internal::Launch launch_;
  std::string name_;
  size_t wanted_ = 0;
  uint64_t waiting_ = 0;
  absl::btree_map<LeaseId, NodeId> leases_;
  CutOffNodes cut_off_;

  // Those granted since the caller's last word, which it would keep if that still held; and how
  // many such have come back since the last tick.
  absl::btree_set<LeaseId> unconfirmed_;
  size_t returns_ = 0;
};

Demands::Demands(RuntimeContext& context, const Groups& groups)
    : context_(context), groups_(groups) {}

Demands::~Demands() = default;

Demands::Queue* Demands::Find(const Key& key) const {
  const auto found = open_.find(key);
  return found == open_.end() ? nullptr : found->second;
}

std::variant<Demands::Queue*, Failure> Demands::Open(internal::Hosting hosting,
                                                     const std::string& name) {
  auto queue = std::make_unique<Queue>(*this, std::move(hosting), name);
  if (std::optional<Failure> failure = queue->Start()) return *std::move(failure);
  Queue* const opened = queue.get();
  open_.emplace(opened->key(), opened);
  queues_.emplace(opened->owner(), std::move(queue));
  return opened;
}

void Demands::OnDemand(NodeId node, const internal::ToHead::Demand& item) {
  if (Queue* queue = Find({node, item.number()})) return queue->Update(item);
  if (item.leases() == 0 || !item.has_origin()) return;

  internal::Hosting hosting;
  *hosting.mutable_origin() = item.origin();
  internal::Hosting::Tasks& tasks = *hosting.mutable_tasks();
  *tasks.mutable_caller() = *context_.mail.FindPeer(node);
  tasks.set_demand(item.number());
  *tasks.mutable_profile() = item.profile();
  std::variant<Queue*, Failure> opened = Open(std::move(hosting), item.name());
  if (Queue** queue = std::get_if<Queue*>(&opened)) return (*queue)->Update(item);
  TellRefusal(context_.mail, node, item.number(), std::get<Failure>(std::move(opened)));
}

void Demands::OnTick() {
  for (const auto& [key, queue] : open_) queue->OnTick();
}

void Demands::OnNodeLost(NodeId node, const std::string& why) {
  for (auto open = open_.lower_bound({node, 0}); open != open_.end() && open->first.first == node;
       ++open) {
    context_.cluster.EndOwner(open->second->owner(), true, "lost their caller when " + why);
  }
}

bool Demands::HasAnyOf(NodeId caller) const {
  const auto first = open_.lower_bound({caller, 0});
  return first != open_.end() && first->first.first == caller;
}

std::optional<Starved> Demands::Starves(NodeId node, uint64_t number,
                                        const DeadlockDetector::Leases& stuck) const {
  const Queue* queue = Find({node, number});
  return queue ? queue->Starves(stuck) : std::nullopt;
}

void Demands::Restore(const internal::TasksRecord& record) {
  const internal::Hosting::Tasks& tasks = record.hosting().tasks();
  const NodeId caller{tasks.caller().node()};
  Queue* queue = Find({caller, tasks.demand()});
  if (!queue && context_.mail.FindPeer(caller)) {
    const std::variant<Queue*, Failure> opened = Open(record.hosting(), record.name());
    if (std::holds_alternative<Queue*>(opened)) queue = std::get<Queue*>(opened);
  }
  if (!queue || !queue->Restore(record.lease())) {
    context_.rows.Erase(Rows::Kind::kTasks, Hex(record.lease().lease()));
  }
}

void Demands::Sweep() { over_.clear(); }

void Demands::CheckInvariants() const {
  for (const auto& [owner, queue] : queues_)
    COVEY_CHECK(queue->owner() == owner && !queue->is_idle());
  for (const auto& [key, queue] : open_) {
    COVEY_CHECK(queue->key() == key && context_.cluster.tree().IsAlive(queue->owner()));
  }
}

}  // namespace covey::head
