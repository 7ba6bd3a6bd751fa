#include "head/serve/vacancy.h"

#include <algorithm>

#include <absl/algorithm/container.h>

#include "head/cluster/arrange.h"

namespace covey::head {
namespace {

std::vector<Site> Prospects(const Cluster& cluster, const Request& request,
                            const std::vector<LeaseId>& leaving) {
  return SitesFor(cluster.table(), request, [&](const Pool& pool) {
    Room room = pool.total;
    for (const LeaseId id : pool.leases) {
      const Lease& lease = *cluster.table().FindLease(id);
      if (lease.tenure == Tenure::kLasting && !cluster.IsStopping(id) &&
          !absl::c_linear_search(leaving, id)) {
        room.Take(lease.allocation);
      }
    }
    return room;
  });
}

// Those of `candidates` that must leave the site for `amounts` to fit. Empty if it would not.
std::vector<LeaseId> InTheWay(const Cluster& cluster, Site site, const Resources& amounts,
                              const std::vector<LeaseId>& candidates) {
  std::vector<LeaseId> chosen;
  for (const LeaseId id : candidates) {
    if (!site.pool->leases.contains(id)) continue;
    const Allocation& held = cluster.table().FindLease(id)->allocation;
    const auto is_held = [&](absl::string_view name) { return held.amounts.Get(name) > 0; };
    if (absl::c_none_of(site.room.Shortages(amounts), is_held)) continue;
    site.room.Give(held);
    chosen.push_back(id);
  }
  if (!site.room.Fits(amounts)) chosen.clear();
  return chosen;
}

}  // namespace

bool HasProspects(const Cluster& cluster, const Actor& waiter,
                  const std::vector<LeaseId>& leaving) {
  const Request& request = cluster.scheduler().RequestOf(waiter.owner());
  if (cluster.scheduler().OutlookFor(request) == Outlook::kComing) return true;
  return absl::c_any_of(Prospects(cluster, request, leaving),
                        [&](const Site& site) { return site.room.Fits(request.amounts); });
}

std::optional<LeaseId> FirstInTheWay(const Cluster& cluster, const Actor& waiter,
                                     const std::vector<LeaseId>& leaving,
                                     const std::vector<LeaseId>& candidates) {
  const Request& request = cluster.scheduler().RequestOf(waiter.owner());
  std::vector<LeaseId> fewest;
  for (Site& site : Prospects(cluster, request, leaving)) {
    std::vector<LeaseId> some = InTheWay(cluster, std::move(site), request.amounts, candidates);
    if (!some.empty() && (fewest.empty() || some.size() < fewest.size())) fewest = std::move(some);
  }
  return fewest.empty() ? std::nullopt : std::optional(fewest.front());
}

std::optional<Outlook> FindShortfall(const Cluster& cluster, std::vector<Resources> replicas) {
  Request request = {.bundles = std::move(replicas)};
  std::erase(request.bundles, Resources());
  for (const Resources& amounts : request.bundles) request.amounts += amounts;
  const auto total = [](const Pool& pool) { return pool.total; };
  if (request.bundles.empty() || Arrange(request, SitesFor(cluster.table(), request, total))) {
    return std::nullopt;
  }
  const Outlook outlook = cluster.scheduler().OutlookFor(request);
  return IsWorthWaiting(outlook) ? std::nullopt : std::optional(outlook);
}

}  // namespace covey::head
