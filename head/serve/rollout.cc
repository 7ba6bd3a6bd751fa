#include "head/serve/rollout.h"

#include <algorithm>
#include <functional>

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/serve/vacancy.h"

namespace covey::head {

// A new `user_config` takes effect at once, so it comes last, when little else can fail.
void Rollout::Begin() {
  const auto is_new = [](const auto& entry) { return entry.second.incoming() != nullptr; };
  if (absl::c_none_of(deployments_, is_new)) return;
  for (const auto& [name, deployment] : deployments_) {
    if (deployment.target() && !deployment.incoming()) deployment.target()->HoldConfig();
  }
}

Rollout::Finding Rollout::Advance() {
  if (std::optional<Finding> failure = FindFailure()) return *std::move(failure);
  if (context_.recovering())
    return {Finding::kWait, "the head has restarted, and waits for workers"};
  if (std::optional<Finding> misfit = FindMisfit()) return *std::move(misfit);

  // Each is looked at, since the first may be loading until a later one has room.
  std::string reason;
  for (auto& [name, deployment] : deployments_) {
    if (!deployment.target()) continue;
    std::string awaited = AwaitReplicas(deployment);
    if (reason.empty()) reason = std::move(awaited);
  }
  if (reason.empty() && !record_.switched()) reason = AwaitTheRest();
  if (!reason.empty()) return {Finding::kWait, std::move(reason)};
  if (record_.switched()) return {Finding::kFinish};
  bool released = false;
  for (const auto& [name, deployment] : deployments_) {
    if (deployment.target()) released |= deployment.target()->ReleaseConfig();
  }
  if (released) return Advance();
  record_.set_switched(true);
  return {Finding::kSwitch};
}

bool Rollout::Replaces() const {
  return !record_.switched() &&
         absl::c_any_of(deployments_, [](const auto& entry) { return entry.second.doomed(); });
}

std::optional<Rollout::Finding> Rollout::FindFailure() const {
  const bool replaces = Replaces();
  for (auto& [name, deployment] : deployments_) {
    const ReplicaSet* set = deployment.target();
    if (!set) continue;
    auto why = set->FindFailure(replaces && set == deployment.incoming());
    if (!why && !record_.switched()) why = set->plan().FindFailure();
    if (why) return Finding{Finding::kFail, *std::move(why), &deployment};
  }
  if (record_.switched() || record_.entrance().route_prefix().empty()) return std::nullopt;
  std::optional<std::string> deafness = gateway_.Deafness();
  if (!deafness) return std::nullopt;
  return Finding{Finding::kFail, *std::move(deafness)};
}

std::optional<Rollout::Finding> Rollout::FindMisfit() {
  const Cluster& cluster = context_.cluster();
  Deployment* blocked = nullptr;
  for (auto& [name, deployment] : deployments_) {
    const ReplicaSet* set = deployment.target();
    if (set && FindBlocked(*set)) blocked = &deployment;
  }
  std::vector<Resources> replicas;
  Resources sum;
  for (const auto& [name, deployment] : deployments_) {
    const ReplicaSet* set = deployment.target();
    if (!blocked || !set) continue;
    const Resources each = Resources::FromProto(set->plan().spec().actor().shape().amounts());
    for (int i = 0; i < set->needed(); ++i) sum += replicas.emplace_back(each);
  }
  const size_t count = replicas.size();
  // Of a single replica that fits no node, the runtime has the better account.
  const std::optional<Outlook> shortfall =
      count <= 1 ? std::nullopt : FindShortfall(cluster, std::move(replicas));
  if (!shortfall) {
    misfit_since_.reset();
    return std::nullopt;
  }

  // An autoscaled version has only been asked to take over the old one's load if it can.
  std::vector<ReplicaSet*> sets;
  for (const auto& [name, deployment] : deployments_) {
    if (deployment.target()) sets.push_back(deployment.target());
  }
  std::ranges::stable_sort(sets, std::greater(), &ReplicaSet::needed);
  if (absl::c_any_of(sets, std::mem_fn(&ReplicaSet::NeedFewer))) {
    return Finding{Finding::kWait, "it is working out how many replicas fit"};
  }

  const std::string what =
      absl::StrCat("its ", count, " replicas need ", FormatResources(sum.ToMap()),
                   " in all, which the cluster's nodes cannot hold: they have ",
                   FormatResources(cluster.table().Total().ToMap()));
  if (!misfit_since_) misfit_since_ = context_.now;
  const Duration timeout = context_.is_private() ? Duration() : PlacementTimeoutOf(record_.job());
  if (context_.now - *misfit_since_ >= timeout || shortfall == Outlook::kHopeless) {
    const char* more = context_.is_private() ? "start the cluster with more" : "add a worker";
    if (shortfall == Outlook::kHopeless) more = "let the autoscaler have more or larger nodes";
    return Finding{Finding::kFail,
                   absl::StrCat(what, ". Ask for fewer or smaller replicas, or ", more), blocked};
  }
  const std::string reason = absl::StrCat(what, "; it fails unless workers that fit join within ",
                                          FormatDuration(timeout));
  const std::string& application = blocked->target()->plan().record().application();
  context_.jobs().Notify(JobId{record_.job().id()}, "no nodes for " + application, [&] {
    return absl::StrCat("application ", JsonQuote(application), " waits: ", reason);
  });
  return Finding{Finding::kWait, reason};
}

std::string Rollout::AwaitReplicas(Deployment& deployment) {
  const ReplicaSet& set = *deployment.target();
  const int loaded = set.CountLoaded();
  const Actor* blocked = FindBlocked(set);
  const bool as_many_as_fit = blocked && Replaces() && MakeRoom(deployment, *blocked);
  if (loaded < set.needed() && !as_many_as_fit) {
    const Actor* waiter = set.FindWaiter();
    std::string reason = waiter ? waiter->WaitReason() : "";
    if (!reason.empty()) return reason;
    reason = absl::StrCat(loaded, " of the ", Plural(set.needed(), "replica"), " of ",
                          deployment.name(), loaded == 1 ? " has" : " have", " loaded");
    if (!set.failure().empty()) absl::StrAppend(&reason, ". A start has failed: ", set.failure());
    return reason;
  }
  for (const Replica* replica : set.Select(&Replica::loaded)) {
    if (replica->record().revision() != set.revision()) {
      return absl::StrCat("replica ", replica->name(), " has yet to take its new options");
    }
    if (!replica->record().proven() && &set == deployment.incoming() && Replaces()) {
      return absl::StrCat("replica ", replica->name(), " has yet to stay up for ",
                          FormatDuration(kProofTime));
    }
  }
  return "";
}

std::string Rollout::AwaitTheRest() const {
  for (const auto& [name, deployment] : deployments_) {
    if (deployment.target() && !deployment.target()->plan().secured()) {
      return absl::StrCat("the head has yet to store the code and files of ", name);
    }
  }
  const bool has_route = !record_.entrance().route_prefix().empty();
  return has_route && !gateway_.Listens() ? "no worker takes HTTP requests yet" : "";
}

const Actor* Rollout::FindBlocked(const ReplicaSet& set) const {
  const Actor* waiter = set.CountPlaced() < set.needed() ? set.FindWaiter() : nullptr;
  if (!waiter || HasProspects(context_.cluster(), *waiter, LeavingOf(deployments_))) return nullptr;
  return waiter;
}

bool Rollout::MakeRoom(Deployment& deployment, const Actor& waiter) {
  const ReplicaSet& set = *deployment.target();
  const int placed = set.CountPlaced();
  // So a version that cannot load costs the old one a single replica.
  if (set.CountLoaded() < placed) return false;
  const auto first_of = [&](bool spare_only) {
    return FirstInTheWay(context_.cluster(), waiter, LeavingOf(deployments_),
                         OldLeases(deployment, spare_only));
  };
  std::optional<LeaseId> victim = first_of(true);
  if (!victim && placed > 0) return first_of(false).has_value();
  if (!victim) victim = first_of(false);
  if (victim) Evict(*victim);
  return false;
}

std::vector<LeaseId> Rollout::OldLeases(const Deployment& first, bool spare_only) const {
  std::vector<std::tuple<bool, bool, bool, LeaseId>> ranked;
  for (const auto& [name, deployment] : deployments_) {
    const ReplicaSet* old = deployment.doomed();
    if (!old) continue;
    const int successors = deployment.incoming() ? deployment.incoming()->CountPlaced() : 0;
    const bool has_spare = old->CountLoaded() > std::max(1, successors);
    for (const Replica& replica : old->replicas()) {
      if (replica.stopping() || replica.lease() == LeaseId{}) continue;
      if (spare_only && replica.loaded() && !has_spare) continue;
      ranked.emplace_back(replica.loaded(), &deployment != &first,
                          replica.Sickness(old->revision()).empty(), replica.lease());
    }
  }
  std::ranges::sort(ranked);
  std::vector<LeaseId> leases;
  leases.reserve(ranked.size());
  for (const auto& entry : ranked) leases.push_back(std::get<LeaseId>(entry));
  return leases;
}

void Rollout::Evict(LeaseId lease) {
  for (const auto& [name, deployment] : deployments_) {
    for (ReplicaSet* set : deployment.Sets()) set->StandBack();
  }
  for (const auto& [name, deployment] : deployments_) {
    ReplicaSet* old = deployment.doomed();
    if (!old || old->Count([&](const Replica& one) { return one.lease() == lease; }) == 0) continue;
    old->Yield(lease);
    if (!old->has_yielded_all()) return;
    const std::string what = absl::StrCat(old->plan().record().application(), "/", name);
    context_.jobs().Notify(JobId{record_.job().id()}, "no room for " + what, [&] {
      return absl::StrCat(
          "the cluster has no room for the old and new versions together, so the "
          "last replica of ",
          what, " stops first, and its requests wait");
    });
    return;
  }
}

}  // namespace covey::head
