#include "head/cluster/explain.h"

#include <algorithm>

#include <absl/container/btree_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/object_id.h"
#include "common/text.h"

namespace covey::head {
namespace {

constexpr size_t kMostHoldersNamed = 4;

std::string Amount(absl::string_view resource, const Resources& of) {
  return FormatAmount(resource, ToPublicAmount(resource, of.Get(resource)));
}

// "experiment a/1 (trial 7 and trial 8) and experiment b/1 (trial 1)"
std::string NameHolders(const absl::btree_set<OwnerId>& holders, const OwnershipTree& tree) {
  absl::btree_map<OwnerId, std::vector<std::string>> by_parent;
  for (const OwnerId id : holders) {
    by_parent[tree.Find(id)->parent].push_back(tree.Label(id));
  }
  std::vector<std::string> groups;
  for (const auto& [parent, labels] : by_parent) {
    const std::string list = JoinWords(labels, kMostHoldersNamed);
    groups.push_back(parent == kRootOwner ? list
                                          : absl::StrCat(tree.Label(parent), " (", list, ")"));
  }
  return JoinWords(groups, kMostHoldersNamed);
}

bool CouldServe(const Pool& pool, const Request& request) {
  const auto fits = [&](const Resources& amounts) { return pool.total.amounts.Covers(amounts); };
  return request.bundles.empty() ? fits(request.amounts)
                                 : std::ranges::any_of(request.bundles, fits);
}

// Who holds `resource` in the pools that could take `request`.
std::string ExplainBusy(const std::string& resource, const Request& request,
                        const ResourceTable& table, const OwnershipTree& tree) {
  absl::btree_set<OwnerId> holders;
  Resources total;
  Resources free;
  for (const Pool* pool : table.PoolsFor(request)) {
    if (!CouldServe(*pool, request) || !table.FindNode(pool->node)->closed_reason.empty()) continue;
    if (!table.Lasts(*pool, request.scope)) continue;
    // A trial's reservation is a part of its node.
    if (pool->bundle == LeaseId{} || request.scope.group != OwnerId{}) total += pool->total.amounts;
    free += pool->Available();
    for (const LeaseId id : pool->leases) {
      const Lease& lease = *table.FindLease(id);
      if (lease.allocation.amounts.Get(resource) > 0) holders.insert(tree.Shown(lease.owner));
    }
  }
  if (holders.empty()) return "that is free, but not beside the rest that it needs";
  const std::string held_by = absl::StrCat("held by ", NameHolders(holders, tree));
  const std::string all = Amount(resource, total);
  const char* where =
      total.Get(resource) == table.Total().Get(resource) ? "" : "on the nodes that could run it, ";
  if (request.scope.group != OwnerId{}) where = "in its placement group, ";
  if (free.Get(resource) > 0) {
    const bool scattered = free.Get(resource) >= request.amounts.Get(resource);
    return absl::StrCat(where, Amount(resource, free), " of ", all, " free",
                        scattered ? ", but not where it fits" : "", "; the rest is ", held_by);
  }
  if (all == "1") return absl::StrCat(where, "the only one is ", held_by);
  return absl::StrCat(where, all == "2" ? "both" : "all " + all, " are ", held_by);
}

std::string ExplainTooLarge(const Refusal& refusal, const Request& request,
                            const ResourceTable& table) {
  const std::string& resource = refusal.resource;
  const Pool& largest = *table.FindNode(refusal.node);
  const std::string has = FormatResources(largest.total.amounts.ToMap());
  const std::string needs =
      request.amounts.Get(resource) == 0
          ? absl::StrCat("needs a node that offers ", resource)
          : absl::StrCat("needs ", Amount(resource, request.amounts), " ", resource);
  if (request.scope.node != NodeId{} && !request.scope.soft) {
    return absl::StrCat(needs, ", but the node that it must run on (", largest.name, ") has ", has);
  }
  if (table.Total().Get(resource) == 0) {
    return absl::StrCat(needs, ", but no node has any (the largest, ", largest.name, ", has ", has,
                        ")");
  }
  for (const auto& [id, node] : table.nodes()) {
    if (node.total.amounts.Get(resource) > largest.total.amounts.Get(resource)) {
      return absl::StrFormat("needs %s%s, but no one node has all that; the nearest (%s) has %s",
                             FormatResources(request.amounts.ToMap()),
                             request.amounts.Get(resource) == 0 ? " on a node with CPUs" : "",
                             largest.name, has);
    }
  }
  return absl::StrFormat("%s, but the largest node (%s) has %s", needs, largest.name,
                         Amount(resource, largest.total.amounts));
}

std::string ExplainBundlesTooLarge(const Request& request, const ResourceTable& table) {
  const auto too_large = [&](const Resources& amounts) -> std::optional<std::string> {
    const Request one = {.amounts = amounts};
    const Placement placed = Place(table, one, {});
    const Refusal* refusal = std::get_if<Refusal>(&placed);
    if (!refusal || refusal->kind != Refusal::Kind::kTooLarge) return std::nullopt;
    return ExplainTooLarge(*refusal, one, table);
  };
  for (const Resources& bundle : request.bundles) {
    const bool is_own = request.runs_in_first_bundle && &bundle == &request.bundles.front();
    if (const auto why = too_large(bundle)) return (is_own ? "" : "has a bundle that ") + *why;
  }
  const char* how = "";
  if (request.strategy == Request::Strategy::kStrictPack) how = " on one node";
  if (request.strategy == Request::Strategy::kStrictSpread) how = ", each on a node of its own";
  return absl::StrFormat(
      "needs %s in %s%s, which the cluster's %s with %s in all cannot hold",
      FormatResources(request.amounts.ToMap()), Plural(std::ssize(request.bundles), "bundle"), how,
      Plural(std::ssize(table.nodes()), "node"), FormatResources(table.Total().ToMap()));
}

std::string ExplainLent(const Refusal& refusal, const ResourceTable& table) {
  const Pool& node = *table.FindNode(refusal.node);
  const Pool& pool = refusal.bundle == LeaseId{} ? node : *table.FindBundle(refusal.bundle);
  const std::string lent = absl::StrCat("what is free on ", node.name, " is lent by ",
                                        Plural(pool.loans.blocked(), "blocked lease"));
  if (!pool.loans.AtLimit()) return lent + ", and goes to deeper work first";
  return absl::StrCat(lent, ", and with ", Loans::kMostBlockedForACpu,
                      " of those for each CPU, the limit, it goes only to deeper work");
}

}  // namespace

std::string Explain(const Refusal& refusal, const Request& request, const ResourceTable& table,
                    const OwnershipTree& tree) {
  const Pool* node = table.FindNode(refusal.node);
  const std::string waits_for = absl::StrCat(
      "waits for ", Amount(refusal.resource, request.amounts), " ", refusal.resource, ": ");
  switch (refusal.kind) {
    case Refusal::Kind::kNoNodes:
      if (request.scope.node != NodeId{} && !request.scope.soft) {
        return absl::StrCat("must run on node ", Hex(Raw(request.scope.node)),
                            ", which is not a worker of this cluster");
      }
      return absl::StrCat("needs ", FormatResources(request.amounts.ToMap()),
                          ", but the cluster has no workers");
    case Refusal::Kind::kTooLarge:
      return request.bundles.empty() ? ExplainTooLarge(refusal, request, table)
                                     : ExplainBundlesTooLarge(request, table);
    case Refusal::Kind::kExpiring:
      return absl::StrCat("may run for its timeout of ", FormatDuration(request.scope.duration),
                          ", but no node that fits has that much of its time limit left");
    case Refusal::Kind::kClosed:
      return absl::StrCat("waits for a node: ", node->name, " is large enough, but ",
                          node->closed_reason);
    case Refusal::Kind::kCrowded:
      return absl::StrCat("waits for a node: ", node->name, " has room, but holds ",
                          kMostLeasesOnANode, " leases, the most that a node may");
    case Refusal::Kind::kBusy:
      return waits_for + ExplainBusy(refusal.resource, request, table, tree);
    case Refusal::Kind::kLent:
      return waits_for + ExplainLent(refusal, table);
    case Refusal::Kind::kReserved:
      return absl::StrCat(waits_for, "what is free on ", node->name, " is kept for ",
                          tree.Label(refusal.reserved_for), ", whose turn it is");
  }
  return "";
}

std::string ExplainTimeout(Outlook outlook, Duration timeout) {
  if (outlook == Outlook::kHopeless || IsWorthWaiting(outlook)) return "";
  if (outlook == Outlook::kStalled) {
    return "; it gives up once launches have failed for " + FormatDuration(timeout);
  }
  return "; it fails unless a worker that fits joins within " + FormatDuration(timeout);
}

const char* AdviseOnSupply(Outlook outlook) {
  if (outlook == Outlook::kStalled) return "Mend that, or start a worker with `covey worker`";
  if (outlook != Outlook::kHopeless) return nullptr;
  return "Ask for less, or give the autoscaler a node type that fits";
}

}  // namespace covey::head
