#include "head/serve/replica_set.h"

#include <algorithm>
#include <functional>

#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/serve/vacancy.h"

namespace covey::head {
namespace {

constexpr Duration kFirstBackOff = std::chrono::milliseconds(250);
constexpr Duration kLongestBackOff = std::chrono::seconds(30);
constexpr int kMostBackOffDoublings = 7;
constexpr int kMostRestartDoublings = 4;

// So many failed starts for each replica fail a rollout, and so many in a row fail requests.
constexpr int kStartsTried = 3;

// More would only wait behind these.
constexpr int kMostPending = 256;

bool IsPending(const Replica& replica) { return replica.lease() == LeaseId{}; }

}  // namespace

ReplicaSet::ReplicaSet(ServeContext& context, Listener& listener, const Plans& plans,
                       internal::ReplicaSetRecord record)
    : context_(context),
      listener_(listener),
      plan_(plans.Find(record.plan())),
      former_plan_(plans.Find(record.former_plan())),
      record_(std::move(record)) {
  for (const internal::ReplicaRecord& replica : record_.replicas()) {
    replicas_.emplace_back(context_, replica);
  }
  last_loaded_ = CountLoaded();
  record_.clear_replicas();
  record_.clear_former_plan();
}

internal::ReplicaSetRecord ReplicaSet::ToRecord() const {
  internal::ReplicaSetRecord record = record_;
  plan_->id().WriteTo(record.mutable_plan());
  if (former_plan_) former_plan_->id().WriteTo(record.mutable_former_plan());
  for (const Replica& replica : replicas_) *record.add_replicas() = replica.record();
  return record;
}

Replica* ReplicaSet::Find(ObjectId id) {
  const auto found = std::ranges::find(replicas_, id, &Replica::id);
  return found == replicas_.end() ? nullptr : &*found;
}

// What there is.

std::vector<const Replica*> ReplicaSet::Select(
    absl::FunctionRef<bool(const Replica&)> matches) const {
  std::vector<const Replica*> selected;
  for (const Replica& replica : replicas_) {
    if (!replica.stopping() && matches(replica)) selected.push_back(&replica);
  }
  return selected;
}

int ReplicaSet::CountPlaced() const { return Count(std::not_fn(IsPending)); }

std::vector<const Replica*> ReplicaSet::Healthy() const {
  return Select([&](const Replica& replica) { return replica.loaded() && !IsSick(replica); });
}

std::vector<const Replica*> ReplicaSet::Routable() const {
  std::vector<const Replica*> healthy = Healthy();
  if (healthy.empty()) return Select(&Replica::loaded);
  if (2 * std::ssize(healthy) >= std::min(Allowance(), CountLoaded())) return healthy;
  // Load may be what makes them sick, and would do the same to the few that are left.
  return Select([&](const Replica& one) { return one.loaded() && !one.IsSickAtRest(revision()); });
}

int ReplicaSet::Least() const {
  if (!options().has_autoscaling()) return goal();
  return std::min(goal(), std::max(options().autoscaling().min_replicas(), 1));
}

std::vector<const Replica*> ReplicaSet::Spare() const {
  if (!options().has_autoscaling()) return {};
  std::vector<const Replica*> placed = Select(std::not_fn(IsPending));
  std::ranges::stable_partition(placed,
                                [&](const Replica* one) { return one->loaded() && !IsSick(*one); });
  placed.erase(placed.begin(), placed.begin() + std::min<int>(Least(), std::ssize(placed)));
  std::ranges::reverse(placed);
  return placed;
}

const Actor* ReplicaSet::FindWaiter() const {
  for (const Replica* replica : Select(IsPending)) {
    if (replica->actor() && replica->actor()->Wants() > 0) return replica->actor();
  }
  return nullptr;
}

std::string ReplicaSet::Trouble() const {
  if (!plan_->loss().empty()) return plan_->loss();
  const int most = std::min(kStartsTried, options().max_constructor_retry_count());
  if (failure().empty() || (!record_.hopeless() && record_.failures() < most)) return "";
  return absl::StrCat("its replicas fail to start: ", failure());
}

std::optional<std::string> ReplicaSet::FindFailure(bool strict) const {
  if (!plan_->loss().empty()) return plan_->loss();
  if (record_.hopeless()) return failure();
  const int most =
      std::min(options().max_constructor_retry_count(), kStartsTried * std::max(needed(), 1));
  if (!failure().empty() && record_.failures() >= most) {
    return absl::StrCat(plan_->spec().name(), " failed to start ",
                        Plural(record_.failures(), "time"), ". The last: ", failure());
  }
  if (strict && !casualty_.empty()) {
    return absl::StrCat("a new replica did not stay up: ", casualty_);
  }
  for (const Replica* replica : Select([&](const Replica& one) { return IsSick(one); })) {
    const internal::ReplicaRecord& said = replica->record();
    if (former_plan_ && said.revision() == revision() && !said.revision_error().empty()) {
      return absl::StrCat("replica ", said.name(),
                          " failed to take its new user_config: ", said.revision_error());
    }
    if (strict) {
      return absl::StrCat("replica ", said.name(),
                          " is unhealthy: ", replica->Sickness(revision()));
    }
  }
  return std::nullopt;
}

// What a rollout does.

void ReplicaSet::Await(int needed) {
  record_.set_needed(needed);
  record_.clear_ceiling();
  casualty_.clear();
  ForgetFailures();
}

void ReplicaSet::Release() { record_.clear_needed(); }

bool ReplicaSet::NeedFewer() {
  if (!options().has_autoscaling() || needed() <= options().autoscaling().min_replicas())
    return false;
  record_.set_needed(needed() - 1);
  return true;
}

void ReplicaSet::Amend(std::shared_ptr<const Plan> plan, int goal) {
  former_plan_ = plan_;
  record_.set_former_goal(record_.goal());
  SetPlan(std::move(plan));
  SetGoal(goal);
}

void ReplicaSet::HoldConfig() {
  record_.set_holds_config(former_plan_ &&
                           former_plan_->options().user_config() != options().user_config());
}

bool ReplicaSet::ReleaseConfig() {
  if (!record_.holds_config()) return false;
  record_.clear_holds_config();
  record_.set_revision(revision() + 1);
  return true;
}

v1::DeploymentOptions ReplicaSet::OptionsForReplicas() const {
  v1::DeploymentOptions given = options();
  if (record_.holds_config() && former_plan_) {
    given.set_user_config(former_plan_->options().user_config());
  }
  return given;
}

void ReplicaSet::Commit() {
  record_.clear_holds_config();
  former_plan_.reset();
  record_.clear_former_goal();
}

void ReplicaSet::Revert() {
  record_.clear_ceiling();
  if (!former_plan_) return;
  SetPlan(former_plan_);
  SetGoal(record_.former_goal());
  Commit();
  ForgetFailures();
}

void ReplicaSet::SetPlan(std::shared_ptr<const Plan> plan) {
  if (plan->options().SerializeAsString() != options().SerializeAsString()) {
    record_.set_revision(revision() + 1);
  }
  plan_ = std::move(plan);
}

void ReplicaSet::MakeWay(LeaseId lease, const std::string& whom) {
  Replica& replica = *std::ranges::find(replicas_, lease, &Replica::lease);
  replica.Stop("makes room for " + whom);
  listener_.Note(absl::StrCat("replica ", replica.name(), " makes room for ", whom));
}

void ReplicaSet::Yield(LeaseId lease) {
  MakeWay(lease, "the new version");
  record_.set_ceiling(CountPlaced());
}

void ReplicaSet::StandBack() {
  if (!record_.has_ceiling()) record_.set_ceiling(std::max({CountPlaced(), record_.needed(), 1}));
}

void ReplicaSet::Retire(const std::string& why) {
  Commit();
  Release();
  SetGoal(0);
  for (Replica& replica : replicas_) replica.Stop(why);
}

// One step.

void ReplicaSet::Observe() {
  int loaded = 0;
  for (Replica& replica : replicas_) {
    if (const std::optional<Replica::Mishap> mishap = replica.TakeMishap()) {
      listener_.Note(mishap->message);
      if (mishap->blameless) continue;
      if (replica.loaded() && awaited()) casualty_ = mishap->message;
      if (!replica.loaded()) OnFailedStart(*mishap);
      if (replica.loaded() && !replica.record().proven()) OnEarlyDeath();
    } else if (replica.loaded() && !replica.stopping()) {
      if (replica.Prove()) early_deaths_ = 0;
      ++loaded;
    }
  }
  const bool one_has_started = loaded > std::exchange(last_loaded_, loaded);
  if (goal() == 0 || (!awaited() && (one_has_started || std::ssize(Healthy()) >= goal()))) {
    ForgetFailures();
  }
  replicas_.remove_if([](const Replica& replica) { return replica.gone(); });
}

void ReplicaSet::OnFailedStart(const Replica::Mishap& mishap) {
  record_.set_failure(mishap.message);
  record_.set_hopeless(mishap.hopeless);
  const int rounds = record_.failures() / std::max(goal(), 1);
  record_.set_failures(record_.failures() + 1);
  const Duration wait = kFirstBackOff * (1 << std::min(rounds, kMostBackOffDoublings));
  next_start_ = context_.now + std::min(wait, kLongestBackOff);
}

void ReplicaSet::OnEarlyDeath() {
  const int rounds = early_deaths_++ / std::max(goal(), 1) - kStartsTried;
  if (rounds < 0) return;
  next_restart_ = context_.now + kFirstBackOff * (1 << std::min(rounds, kMostRestartDoublings));
}

void ReplicaSet::ForgetFailures() {
  record_.clear_failures();
  record_.clear_failure();
  record_.clear_hopeless();
  next_start_ = {};
}

int ReplicaSet::Allowance() const {
  const int most = rationed_ ? std::min(goal(), std::max(CountPlaced(), Least())) : goal();
  return record_.has_ceiling() ? std::min(most, record_.ceiling()) : most;
}

void ReplicaSet::Steer(const std::vector<LeaseId>& leaving) {
  StopSick(leaving);
  const int sick = Count([&](const Replica& replica) { return IsSick(replica); });
  const int spares = record_.has_ceiling() ? 0 : std::min(sick, AtOnce());
  const int wanted = Allowance() - sick + spares;
  StopSurplus(wanted);
  const int missing = wanted - Count([&](const Replica& replica) { return !IsSick(replica); });
  if (plan_->loss().empty() && context_.now >= std::max(next_start_, next_restart_)) {
    Start(std::min(missing, kMostPending - Count(IsPending)));
  }
}

void ReplicaSet::StopSick(const std::vector<LeaseId>& leaving) {
  std::vector<const Replica*> sick = Select([&](const Replica& one) { return IsSick(one); });
  const auto rests = [&](const Replica* replica) { return replica->IsSickAtRest(revision()); };
  std::ranges::stable_partition(sick, rests);
  const int healthy = static_cast<int>(Healthy().size());
  int left = static_cast<int>(sick.size());
  for (const Replica* replica : sick) {
    const bool is_surplus = left > Allowance() || (rests(replica) && healthy + left > Allowance());
    const bool may_go_first = replica == sick.front() && rests(replica) && healthy + left > 1;
    if (!is_surplus && !(may_go_first && LacksRoom(leaving))) return;
    const std::string why = "is unhealthy: " + replica->Sickness(revision());
    listener_.Note(absl::StrCat("replica ", replica->name(), " was stopped, since it ", why));
    Stop(*replica, why);
    --left;
    if (!is_surplus) return;
  }
}

// A replacement cannot start until a sick replica goes, and not too many are being replaced
// already.
bool ReplicaSet::LacksRoom(const std::vector<LeaseId>& leaving) const {
  const Actor* waiter = FindWaiter();
  return waiter && failure().empty() && !context_.recovering() &&
         CountPlaced() - CountLoaded() < AtOnce() &&
         !HasProspects(context_.cluster(), *waiter, leaving);
}

void ReplicaSet::StopSurplus(int wanted) {
  const std::string why = "is no longer needed";
  std::vector<const Replica*> healthy = Healthy();
  std::ranges::stable_partition(healthy, &Replica::has_long_request);
  std::vector<const Replica*> unready = Select(std::not_fn(&Replica::loaded));
  std::ranges::stable_partition(unready, [](const Replica* one) { return !IsPending(*one); });
  for (; !unready.empty() && std::ssize(healthy) + std::ssize(unready) > wanted;
       unready.pop_back()) {
    Stop(*unready.back(), why);
  }
  for (size_t i = Allowance(); i < healthy.size(); ++i) Stop(*healthy[i], why);
}

void ReplicaSet::Start(int count) {
  for (int i = 0; i < count; ++i) {
    internal::ReplicaRecord record;
    context_.NewId().WriteTo(record.mutable_actor());
    record.set_name(listener_.NameReplica());

    internal::ActorSpec spec = plan_->spec().actor();
    *spec.mutable_constructor()->mutable_id() = record.actor();
    internal::ReplicaBrief& brief = *spec.mutable_replica();
    brief.set_application(plan_->record().application());
    brief.set_deployment(plan_->spec().name());
    brief.set_name(record.name());
    *brief.mutable_options() = OptionsForReplicas();
    brief.set_revision(revision());

    replicas_.emplace_back(context_, std::move(record));
    context_.actors().CreateReplica(plan_->record().origin(), std::move(spec),
                                    listener_.ParentOfReplicas());
  }
}

void ReplicaSet::Instruct() {
  const v1::DeploymentOptions given = OptionsForReplicas();
  for (Replica& replica : replicas_) replica.Instruct(given, revision());
}

}  // namespace covey::head
