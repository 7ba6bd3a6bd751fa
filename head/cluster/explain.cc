#include "head/cluster/explain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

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
    by_parent[tree.Find(id)->parent].push_back(tree.Find(id)->Label());
  }
  std::vector<std::string> groups;
  for (const auto& [parent, labels] : by_parent) {
    const std::string list = JoinWords(labels, kMostHoldersNamed);
    groups.push_back(
        parent == kRootOwner ? list : absl::StrCat(tree.Find(parent)->Label(), " (", list, ")"));
  }
  return JoinWords(groups, kMostHoldersNamed);
}

// Who holds `resource` on the nodes that could take `request`.
std::string ExplainBusy(const std::string& resource, const Resources& request,
                        const ResourceTable& table, const OwnershipTree& tree) {
  absl::btree_set<OwnerId> holders;
  Resources total;
  Resources free;
  for (const auto& [id, node] : table.nodes()) {
    if (!node.total.Covers(request) || !node.closed_reason.empty()) continue;
    total += node.total;
    free += node.free;
    for (const LeaseId lease_id : node.leases) {
      const Lease& lease = *table.FindLease(lease_id);
      if (lease.allocation.amounts.Get(resource) > 0) holders.insert(lease.owner);
    }
  }
  const std::string held_by = absl::StrCat("held by ", NameHolders(holders, tree));
  const std::string all = Amount(resource, total);
  const bool everywhere = total.Get(resource) == table.Total().Get(resource);
  const char* where = everywhere ? "" : "on the nodes that could run it, ";
  if (free.Get(resource) > 0) {
    const bool scattered = free.Get(resource) >= request.Get(resource);
    return absl::StrCat(where, Amount(resource, free), " of ", all, " free",
                        scattered ? ", but not where it fits" : "", "; the rest is ", held_by);
  }
  if (all == "1") return absl::StrCat(where, "the only one is ", held_by);
  return absl::StrCat(where, all == "2" ? "both" : "all " + all, " are ", held_by);
}

std::string ExplainTooLarge(const Refusal& refusal, const Resources& request,
                            const ResourceTable& table) {
  const std::string& resource = refusal.resource;
  const std::string needs = absl::StrCat("needs ", Amount(resource, request), " ", resource);
  if (table.Total().Get(resource) == 0) {
    return absl::StrCat(needs, ", but no node has any (the largest, ",
                        table.FindNode(refusal.node)->name, ", has ",
                        FormatResources(table.FindNode(refusal.node)->total.ToMap()), ")");
  }
  const Capacity& largest = *table.FindNode(refusal.node);
  for (const auto& [id, node] : table.nodes()) {
    if (node.total.Get(resource) > largest.total.Get(resource)) {
      return absl::StrFormat("needs %s, but no one node has all that; the nearest (%s) has %s",
                             FormatResources(request.ToMap()), largest.name,
                             FormatResources(largest.total.ToMap()));
    }
  }
  return absl::StrFormat("%s, but the largest node (%s) has %s", needs, largest.name,
                         Amount(resource, largest.total));
}

}  // namespace

std::string Explain(const Refusal& refusal, const Resources& request, const ResourceTable& table,
                    const OwnershipTree& tree) {
  const Capacity* node = table.FindNode(refusal.node);
  const std::string waits_for =
      absl::StrCat("waits for ", Amount(refusal.resource, request), " ", refusal.resource, ": ");
  switch (refusal.kind) {
    case Refusal::Kind::kNoNodes:
      return absl::StrCat("needs ", FormatResources(request.ToMap()),
                          ", but the cluster has no workers");
    case Refusal::Kind::kTooLarge:
      return ExplainTooLarge(refusal, request, table);
    case Refusal::Kind::kClosed:
      return absl::StrCat("waits for a node: ", node->name, " is large enough, but ",
                          node->closed_reason);
    case Refusal::Kind::kCrowded:
      return absl::StrCat("waits for a node: ", node->name, " has room, but holds ",
                          kMostLeasesOnANode, " leases, the most that a node may");
    case Refusal::Kind::kBusy:
      return waits_for + ExplainBusy(refusal.resource, request, table, tree);
    case Refusal::Kind::kReserved:
      return absl::StrCat(waits_for, "what is free on ", node->name, " is kept for ",
                          tree.Find(refusal.reserved_for)->Label(), ", whose turn it is");
  }
  return "";
}

}  // namespace covey::head
