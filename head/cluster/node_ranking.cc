#include "head/cluster/node_ranking.h"

#include <algorithm>

#include "common/check.h"
#include "head/cluster/resource_table.h"

namespace covey::head {

Merit::Merit(const Pool& pool, bool spreads)
    : crowd(spreads ? pool.leases.size() : 0),
      has_gpus(pool.total.amounts.Get(kGpu) > 0),
      busy(-static_cast<double>(pool.free_cpus()) /
           std::max<int64_t>(1, pool.total.amounts.Get(kCpu))),
      leases(pool.leases.size()) {}

void NodeRanking::Update(const Pool& node) {
  Unlist(node.node);
  if (!node.closed_reason.empty()) return;
  Entry entry = {Merit(node, false), Merit(node, true), {&open_}};
  if (node.loans.Idle() > 0) entry.lists.push_back(&lenders_);
  for (const auto& [resource, amount] : node.free.amounts.entries()) {
    if (amount > 0) entry.lists.push_back(&by_resource_[resource]);
  }
  for (List* list : entry.lists) {
    list->packing.emplace(std::pair(entry.packing, node.node), &node);
    list->spreading.emplace(std::pair(entry.spreading, node.node), &node);
  }
  entries_.emplace(node.node, std::move(entry));
}

void NodeRanking::Remove(const Pool& node) {
  Unlist(node.node);
  // Nodes come and go, each perhaps with a resource of its own.
  for (const auto& [resource, amount] : node.total.amounts.entries()) {
    const auto list = by_resource_.find(resource);
    if (list != by_resource_.end() && list->second.packing.empty()) by_resource_.erase(list);
  }
}

void NodeRanking::Unlist(NodeId node) {
  const auto entry = entries_.extract(node);
  if (!entry) return;
  for (List* list : entry.mapped().lists) {
    list->packing.erase({entry.mapped().packing, node});
    list->spreading.erase({entry.mapped().spreading, node});
  }
}

void NodeRanking::Walk(const Resources& amounts, bool spreads, Visit visit) const {
  const List* shortest = &open_;
  for (const auto& [resource, amount] : amounts.entries()) {
    const auto list = by_resource_.find(resource);
    if (list == by_resource_.end()) return;
    if (list->second.packing.size() < shortest->packing.size()) shortest = &list->second;
  }
  shortest->Walk(spreads, visit);
}

void NodeRanking::WalkLenders(bool spreads, Visit visit) const { lenders_.Walk(spreads, visit); }

void NodeRanking::List::Walk(bool spreads, Visit visit) const {
  for (const auto& [rank, node] : spreads ? spreading : packing) {
    if (visit(*node)) return;
  }
}

void NodeRanking::Check(const Pool& node) const {
  const bool is_open = node.closed_reason.empty();
  const auto has = [&](const List& list) {
    return list.packing.contains({Merit(node, false), node.node}) &&
           list.spreading.contains({Merit(node, true), node.node});
  };
  COVEY_CHECK(entries_.contains(node.node) == is_open && has(open_) == is_open);
  COVEY_CHECK(has(lenders_) == (is_open && node.loans.Idle() > 0));
  for (const auto& [resource, list] : by_resource_) {
    COVEY_CHECK(has(list) == (is_open && node.free.amounts.Get(resource) > 0));
  }
}

}  // namespace covey::head
