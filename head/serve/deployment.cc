#include "head/serve/deployment.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/check.h"

namespace covey::head {
namespace {

// The goal that `options` allow which is nearest to `wish`.
int GoalNear(const v1::DeploymentOptions& options, int wish) {
  if (!options.has_autoscaling()) return options.num_replicas();
  return std::clamp(wish, options.autoscaling().min_replicas(),
                    options.autoscaling().max_replicas());
}

}  // namespace

Deployment::Deployment(ServeContext& context, Plans& plans, const std::string& application,
                       OwnerId parent, internal::DeploymentRecord record)
    : context_(context),
      plans_(plans),
      key_(absl::StrCat(application, "/", record.name())),
      parent_{context.cluster().AddOwner(parent, {"deployment", record.name()}), parent},
      record_(std::move(record)) {
  if (record_.has_serving()) serving_ = MakeSet(record_.serving());
  if (record_.has_incoming()) incoming_ = MakeSet(record_.incoming());
  for (const auto& set : record_.outgoing()) outgoing_.push_back(MakeSet(set));
  record_.clear_serving();
  record_.clear_incoming();
  record_.clear_outgoing();
}

std::unique_ptr<ReplicaSet> Deployment::MakeSet(internal::ReplicaSetRecord record) {
  Listener& listener = *this;
  return std::make_unique<ReplicaSet>(context_, listener, plans_, std::move(record));
}

internal::DeploymentRecord Deployment::ToRecord() const {
  internal::DeploymentRecord record = record_;
  if (serving_) *record.mutable_serving() = serving_->ToRecord();
  if (incoming_) *record.mutable_incoming() = incoming_->ToRecord();
  for (const auto& set : outgoing_) *record.add_outgoing() = set->ToRecord();
  return record;
}

std::vector<ReplicaSet*> Deployment::Sets() const {
  std::vector<ReplicaSet*> sets;
  if (serving_) sets.push_back(serving_.get());
  if (incoming_) sets.push_back(incoming_.get());
  for (const auto& set : outgoing_) sets.push_back(set.get());
  return sets;
}

std::string Deployment::NameReplica() {
  record_.set_last_replica(record_.last_replica() + 1);
  return absl::StrCat(name(), "#", record_.last_replica());
}

void Deployment::Note(const std::string& why) {
  record_.set_last_change(why);
  record_.set_changed_at(context_.date);
  context_.Log(absl::StrCat("deployment ", key_, ": ", why));
}

// Rollouts.

ReplicaSet* Deployment::target() const {
  if (incoming_) return incoming_.get();
  return serving_ && serving_->awaited() ? serving_.get() : nullptr;
}

void Deployment::Aim(internal::PlanRecord record) {
  const internal::DeploymentSpec& spec = record.spec();
  if (!routed()) {
    traffic_ = {};
    autoscaler_ = {};
  }
  std::unique_ptr<ReplicaSet> loading;
  if (incoming_ && incoming_->plan().Matches(spec)) loading = std::move(incoming_);
  EndRollout("belongs to a rollout that was superseded");
  record_.clear_last_step();
  if (loading) {
    incoming_ = std::move(loading);
    return Keep(*incoming_, std::move(record));
  }
  if (serving_ && serving_->plan().Matches(spec)) return Keep(*serving_, std::move(record));

  // A new version takes over the load of the old one, and is tried even if that is none.
  int wish = spec.options().autoscaling().initial_replicas();
  if (serving_) wish = std::max({wish, serving_->CountLoaded(), 1});
  internal::ReplicaSetRecord set;
  set.set_goal(GoalNear(spec.options(), wish));
  set.set_revision(1);
  plans_.Add(std::move(record))->id().WriteTo(set.mutable_plan());
  incoming_ = MakeSet(std::move(set));
  incoming_->Await(incoming_->goal());
  Note(serving_ ? "a new version is being rolled out" : "it was deployed");
}

void Deployment::Keep(ReplicaSet& set, internal::PlanRecord record) {
  // With a `version` the code may differ all the same, and replicas must be all alike.
  if (set.plan().loss().empty()) {
    *record.mutable_spec()->mutable_actor() = set.plan().spec().actor();
  }
  const uint64_t revision = set.revision();
  const int goal = GoalNear(record.spec().options(), set.goal());
  set.Amend(plans_.Add(std::move(record)), goal);
  // What the autoscaler wishes for may be more than there is room for.
  set.Await(&set == incoming_.get() ? goal : GoalNear(set.options(), 0));
  if (set.revision() != revision) Note("its options were changed");
}

void Deployment::Switch() {
  if (!target()) return Drop("belongs to a deployment that the new version does not have");
  if (incoming_) {
    if (serving_) Note("a new version was rolled out");
    Retire(serving_, "was replaced by a new version");
    serving_ = std::move(incoming_);
  }
  serving_->Commit();
}

void Deployment::EndRollout(const std::string& why) {
  Retire(incoming_, why);
  if (!serving_) return;
  serving_->Revert();
  serving_->Release();
}

void Deployment::Drop(const std::string& why) {
  if (!serving_ || dropped()) return;
  record_.set_dropped(why);
  Note("it was removed");
}

void Deployment::Close() {
  Retire(serving_, record_.dropped());
  record_.clear_dropped();
}

void Deployment::Retire(std::unique_ptr<ReplicaSet>& set, const std::string& why) {
  if (!set) return;
  // Its replicas' deaths come back through Find, so it must be where that looks.
  outgoing_.emplace_back(std::move(set))->Retire(why);
}

// One step.

Replica* Deployment::Find(ObjectId id) {
  for (ReplicaSet* set : Sets()) {
    if (Replica* replica = set->Find(id)) return replica;
  }
  return nullptr;
}

void Deployment::Observe() {
  for (ReplicaSet* set : Sets()) set->Observe();
  std::erase_if(outgoing_, [](const auto& set) { return set->replicas().empty(); });
  const ReplicaSet* set = routed();
  if (set && std::ssize(set->replicas()) == set->goal() && set->CountLoaded() == set->goal()) {
    record_.clear_last_step();
  }
}

void Deployment::Steer(const std::vector<LeaseId>& leaving) {
  if (serving_) serving_->Steer(leaving);
  if (incoming_) incoming_->Steer(leaving);
}

void Deployment::Instruct() {
  for (ReplicaSet* set : Sets()) set->Instruct();
}

bool Deployment::OnLoad(NodeId node, const internal::ServingNews::Load& load) {
  // Before any request has waited or could be answered, it is the last word on a deleted namesake.
  if (load.queued() == 0 && record_.last_replica() == 0 && !traffic_.last_request()) return false;
  traffic_.OnLoad(node, load, context_.now);
  return Scale();
}

bool Deployment::Scale() {
  ReplicaSet* set = routed();
  if (!set || !set->options().has_autoscaling()) return false;
  const std::optional<Autoscaler::Decision> decision =
      autoscaler_.Decide(set->options().autoscaling(), traffic_, set->goal(), context_.now);
  if (!decision || (decision->replicas < set->goal() && context_.recovering())) return false;
  // Or a rollout would pass with replicas that never loaded.
  if (decision->replicas < set->needed()) return false;
  record_.set_last_step(decision->replicas - set->goal());
  set->SetGoal(decision->replicas);
  Note(decision->why);
  return true;
}

std::vector<LeaseId> LeavingOf(const Deployments& deployments) {
  std::vector<LeaseId> leases;
  for (const auto& [name, deployment] : deployments) {
    for (const ReplicaSet* set : deployment.Sets()) {
      for (const Replica& replica : set->replicas()) {
        if (replica.draining()) leases.push_back(replica.lease());
      }
    }
  }
  return leases;
}

std::optional<internal::ServingOrder::Route> Deployment::ToRoute() const {
  const ReplicaSet* set = routed();
  if (!set) return std::nullopt;
  std::vector<const Replica*> replicas = set->Routable();
  if (incoming_ && set->has_yielded_all()) {
    // The rest of the rollout may be waiting for them: a constructor can call its children.
    replicas = incoming_->Select([](const Replica& replica) { return replica.record().proven(); });
  }
  internal::ServingOrder::Route route;
  route.set_deployment(key_);
  *route.mutable_options() = set->options();
  route.mutable_options()->clear_user_config();
  for (const Replica* replica : replicas) {
    const internal::Peer* host = context_.mail().FindPeer(replica->host());
    if (!host) continue;
    internal::ServingOrder::Route::Replica& entry = *route.add_replicas();
    *entry.mutable_host() = *host;
    entry.set_lease(Raw(replica->lease()));
  }
  if (route.replicas().empty()) route.set_trouble(set->Trouble());
  return route;
}

void Deployment::CheckInvariants() const {
  const OwnershipTree& tree = context_.cluster().tree();
  COVEY_CHECK(tree.IsAlive(parent_.owner));
  COVEY_CHECK(!incoming_ || (incoming_->awaited() && doomed() == serving_.get()));
  COVEY_CHECK(!dropped() || (serving_ && !target()));
  for (const auto& set : outgoing_) {
    COVEY_CHECK(std::ranges::all_of(set->replicas(), &Replica::stopping));
  }
  size_t actors = 0;
  for (const ReplicaSet* set : Sets()) {
    for (const Replica& replica : set->replicas()) {
      const Actor* actor = replica.actor();
      if (!actor) continue;
      COVEY_CHECK(actor->dead() || !replica.loaded() || actor->record().has_lease());
      if (!actor->dead()) actors += tree.Find(parent_.owner)->children.count(actor->owner());
    }
  }
  // No actor lives on below it unless it is one of its replicas.
  const auto lives = [&](OwnerId child) {
    const auto* actor = dynamic_cast<const Actor*>(context_.cluster().scheduler().Find(child));
    return actor && !actor->dead();
  };
  COVEY_CHECK(
      std::cmp_equal(actors, std::ranges::count_if(tree.Find(parent_.owner)->children, lives)));
}

}  // namespace covey::head
