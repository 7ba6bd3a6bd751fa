#include "head/runtime/claim.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/cluster/arrange.h"
#include "head/cluster/cluster_status.h"
#include "head/cluster/explain.h"

namespace covey::head {
namespace {

using namespace std::chrono_literals;

// Before a driver is told that no node fits, since a worker may be joining; and that others hold
// what it needs.
constexpr Duration kQuietWithoutNode = 250ms;
constexpr Duration kQuietWhileBusy = 15s;

constexpr size_t kMostCustomResources = 64;
constexpr size_t kLongestGivenName = 1000;

}  // namespace

internal::Failure MakeFailure(internal::Failure::Kind kind, absl::string_view message) {
  return FailedValue(kind, message).failure();
}

absl::StatusOr<Resources> CheckAmounts(const internal::Amounts& amounts) {
  if (amounts.custom().size() > kMostCustomResources) {
    return absl::InvalidArgumentError(
        absl::StrCat("it asks for over ", kMostCustomResources, " custom resources"));
  }
  const Resources resources = Resources::FromProto(amounts);
  if (resources.Get(kObjectStoreMemory) != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        kObjectStoreMemory, " cannot be requested, since all work on a node shares its store"));
  }
  return Resources::FromMap(resources.ToMap());
}

absl::Status CheckNames(const std::string& name, const std::string& name_space) {
  const size_t longest = std::max(name.size(), name_space.size());
  if (longest <= kLongestGivenName) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a ", longest == name.size() ? "name" : "namespace", " may have at most ",
                   kLongestGivenName, " bytes, not ", longest));
}

const std::string& NameSpace(const std::string& given, const internal::Origin& origin) {
  return given.empty() ? origin.job().name_space() : given;
}

void Claim::Enter(const Parent& parent, OwnerName name, Request request) {
  parent_ = parent;
  parent_label_ = context_.cluster.tree().Label(parent.owner);
  request.depth = origin().depth();
  owner_ = context_.cluster.AddTenant(*this, parent.owner, std::move(name), std::move(request),
                                      parent.account);
}

void Claim::Leave() {
  if (owner_ != OwnerId{}) context_.cluster.RemoveTenant(std::exchange(owner_, {}));
}

std::string Claim::EndedWithOwner(const Ending& ending) const {
  const std::string cause = absl::StrCat(ending.label, " ", ending.how);
  return ending.owner == parent_.owner
             ? absl::StrCat("ended with its owner: ", cause)
             : absl::StrCat("ended with its owner, ", parent_label_, ": ", cause);
}

Duration Claim::PlacementTimeout() const {
  const Scope& scope = context_.cluster.scheduler().RequestOf(owner_).scope;
  // No node that joins will have that id.
  if (context_.is_private || (scope.node != NodeId{} && !scope.soft)) return {};
  return PlacementTimeoutOf(origin().job());
}

std::string Claim::WaitReason() const {
  const std::string reason = context_.cluster.WaitReason(owner_);
  if (reason.empty()) return "";
  if (!unplaceable_) return absl::StrCat(Title(), " ", reason);
  return absl::StrCat(Title(), " ", reason, ExplainTimeout(outlook_, PlacementTimeout()));
}

void Claim::OnRefused(const Refusal& refusal, Duration waited) {
  if (std::exchange(unplaceable_, refusal.needs_another_node()) != unplaceable_) notified_ = false;
  if (std::exchange(outlook_, refusal.outlook) != outlook_) notified_ = false;
  const Request& request = context_.cluster.scheduler().RequestOf(owner_);
  if (!unplaceable_) {
    if (notified_ || waited < kQuietWhileBusy) return;
    // For tasks, a long wait behind other tasks is the ordinary course of things.
    const auto attainable = [](const Pool& pool) { return pool.attainable; };
    if (request.tenure == Tenure::kLasting || refusal.kind == Refusal::Kind::kClosed ||
        !Arrange(request, SitesFor(context_.cluster.table(), request, attainable))) {
      Notify(false);
    }
    return;
  }
  if (!refusal.IsFinal(waited, PlacementTimeout())) {
    if (waited >= kQuietWithoutNode || outlook_ != Outlook::kUnknown) Notify(true);
    return;
  }

  const char* advice = "Ask for less, or add a worker that fits";
  if (request.scope.node != NodeId{} && !request.scope.soft) {
    advice = "Choose another node, or make the choice soft";
  } else if (const char* on_supply = AdviseOnSupply(outlook_)) {
    advice = on_supply;
  } else if (refusal.kind == Refusal::Kind::kNoNodes) {
    advice = "Start one with `covey worker`";
  } else if (context_.is_private) {
    advice = "Ask for less, or start the cluster with more";
  }
  GiveUp(absl::StrCat(Title(), " ", context_.cluster.WaitReason(owner_), ". ", advice));
}

void Claim::Notify(bool unplaceable) {
  if (std::exchange(notified_, true)) return;
  // One notice speaks for all that ask for the same.
  const Request& request = context_.cluster.scheduler().RequestOf(owner_);
  std::string topic = absl::StrCat(unplaceable ? "no node for " : "no room for ",
                                   context_.cluster.tree().Find(owner_)->name.kind, " with ",
                                   FormatResources(request.amounts.ToMap()));
  if (outlook_ == Outlook::kStalled) topic += ", and launches fail";
  context_.jobs.Notify(JobId{origin().job().id()}, std::move(topic), [&] { return WaitReason(); });
}

std::optional<Starved> Claim::Starves(const DeadlockDetector::Leases& stuck) const {
  const ResourceTable& table = context_.cluster.table();
  const Request& request = context_.cluster.scheduler().RequestOf(owner_);
  std::vector<Site> sites = SitesFor(table, request, [](const Pool& pool) { return pool.total; });
  if (!Arrange(request, sites)) return std::nullopt;
  if (context_.cluster.scheduler().OutlookFor(request) == Outlook::kComing) return std::nullopt;

  const auto take = [&](const Allocation& kept) {
    const auto is_needed = [&](const auto& entry) { return request.amounts.Get(entry.first) > 0; };
    const auto site = std::ranges::find_if(sites, [&](const Site& some) {
      const Pool& pool = *some.pool;
      return pool.node == kept.node && (pool.bundle == LeaseId{} || pool.bundle == kept.bundle);
    });
    if (site == sites.end() || std::ranges::none_of(kept.amounts.entries(), is_needed))
      return false;
    site->room.Take(kept);
    return true;
  };

  // A trial's reservation is never lent, and lasts as long as the trial does.
  absl::btree_set<LeaseId> holders;
  absl::btree_set<LeaseId> reserved;
  for (const LeaseId id : stuck) {
    const Lease* lease = table.FindLease(id);
    if (!lease || lease->tenure != Tenure::kToItsEnd) continue;
    for (const LeaseId beside : context_.cluster.tree().Find(lease->owner)->leases) {
      const Lease& bundle = *table.FindLease(beside);
      if (bundle.is_bundle && reserved.insert(beside).second && take(bundle.allocation)) {
        holders.insert(id);
      }
    }
  }
  for (const LeaseId id : stuck) {
    const Lease* lease = table.FindLease(id);
    if (!lease) continue;
    Allocation kept = lease->allocation;
    kept.amounts.Set(kCpu, 0);
    const auto is_its_bundle = [&](const Site& site) { return site.pool->bundle == kept.bundle; };
    const bool is_counted =
        reserved.contains(kept.bundle) && std::ranges::none_of(sites, is_its_bundle);
    if (!is_counted && take(kept)) holders.insert(id);
  }
  Starved starved;
  starved.holders.assign(holders.begin(), holders.end());
  if (starved.holders.empty() || Arrange(request, std::move(sites))) return std::nullopt;
  starved.what = absl::StrCat(Title(), ", which needs ", FormatResources(request.amounts.ToMap()));
  return starved;
}

}  // namespace covey::head
