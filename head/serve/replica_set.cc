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
  return healthy.empty() ? Select(&Replica::loaded) : healthy;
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

void ReplicaSet::Amend(std::shared_ptr<const Plan> plan, int goal) {
  former_plan_ = plan_;
  record_.set_former_goal(record_.goal());
  SetPlan(std::move(plan));
  SetGoal(goal);
}

void ReplicaSet::Commit() {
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

void ReplicaSet::Yield(LeaseId lease) {
  Replica& replica = *std::ranges::find(replicas_, lease, &Replica::lease);
  replica.Stop("makes room for the new version");
  record_.set_ceiling(CountPlaced());
  listener_.Note(absl::StrCat("replica ", replica.name(), " makes room for the new version"));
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
    } else if (replica.loaded() && !replica.stopping()) {
      if (awaited()) replica.Prove();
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

void ReplicaSet::ForgetFailures() {
  record_.clear_failures();
  record_.clear_failure();
  record_.clear_hopeless();
  next_start_ = {};
}

int ReplicaSet::Allowance() const {
  return record_.has_ceiling() ? std::min(goal(), record_.ceiling()) : goal();
}

void ReplicaSet::Steer(const std::vector<LeaseId>& leaving) {
  StopSick(leaving);
  const int sick = Count([&](const Replica& replica) { return IsSick(replica); });
  const int spares = record_.has_ceiling() ? 0 : std::min(sick, AtOnce());
  const int wanted = Allowance() - sick + spares;
  StopSurplus(wanted);
  const int missing = wanted - Count([&](const Replica& replica) { return !IsSick(replica); });
  if (plan_->loss().empty() && context_.now >= next_start_) {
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
  const std::vector<const Replica*> healthy = Healthy();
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
    *brief.mutable_options() = options();
    brief.set_revision(revision());

    replicas_.emplace_back(context_, std::move(record));
    context_.actors().CreateReplica(plan_->record().origin(), std::move(spec),
                                    listener_.ParentOfReplicas());
  }
}

void ReplicaSet::Instruct() {
  for (Replica& replica : replicas_) replica.Instruct(options(), revision());
}

}  // namespace covey::head
