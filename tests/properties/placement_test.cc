// Placement looks at only a few nodes. The model asks every one of them.

#include "head/cluster/placement.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "tests/properties/choices.h"

namespace covey::head {
namespace {

Resources SomeAmounts(int64_t most) {
  Resources amounts;
  if (!OneIn(5)) amounts.Set(kCpu, Between(1, most) * kWhole);
  if (OneIn(3)) amounts.Set(kGpu, Between(1, most) * kWhole);
  if (OneIn(3)) amounts.Set("licence", Between(1, most) * kWhole);
  return amounts;
}

class Nodes {
 public:
  void Change() {
    const NodeId id = SomeNode();
    const Pool* node = table_.FindNode(id);
    if (!node) {
      table_.AddNode(id, "node", SomeAmounts(4));
    } else if (node->leases.empty()) {
      if (OneIn(4)) table_.RemoveNode(id);
    } else if (OneIn(5)) {
      table_.SetClosed(id, OneIn(2) ? "is closed" : "");
    } else if (OneIn(2)) {
      table_.Release(*node->leases.begin());
    } else {
      table_.SetLent(*node->leases.rbegin(), !OneIn(3));
    }
    table_.CheckInvariants();
  }

  void PlaceSomething() {
    Request request = {.amounts = SomeAmounts(2), .depth = static_cast<uint32_t>(Between(0, 2))};
    if (OneIn(3)) request.strategy = Request::Strategy::kSpread;
    if (OneIn(2)) request.near = SomeNode();
    request.scope.needs_cpu_node = OneIn(4);
    std::vector<Reservation> reservations;
    if (OneIn(4)) reservations.push_back({OwnerId{2}, SomeAmounts(4)});

    Choice anywhere;
    Choice on_loan;
    Refusal::Kind nearest = Refusal::Kind::kNoNodes;
    for (const auto& [id, node] : table_.nodes()) {
      Request bound = request;
      bound.scope.node = id;
      const Placement there = Place(table_, bound, reservations);
      const Refusal* refusal = std::get_if<Refusal>(&there);
      if (refusal) nearest = std::max(nearest, refusal->kind);
      if (!refusal) anywhere.emplace(Fitness(node, request), id);
      if (PlaceOnLoan(table_, bound)) on_loan.emplace(Fitness(node, request), id);
    }

    const std::optional<Allocation> borrowed = PlaceOnLoan(table_, request);
    RC_ASSERT(Raw(borrowed ? borrowed->node : NodeId{}) == Best(on_loan));
    const Placement placed = Place(table_, request, reservations);
    if (const Refusal* refusal = std::get_if<Refusal>(&placed)) {
      RC_ASSERT(anywhere.empty());
      RC_ASSERT(static_cast<int>(refusal->kind) == static_cast<int>(nearest));
      return;
    }
    const Allocation& allocation = std::get<std::vector<Allocation>>(placed).front();
    RC_ASSERT(Raw(allocation.node) == Best(anywhere));
    table_.Grant(LeaseId{++last_lease_}, {.allocation = allocation, .depth = request.depth});
  }

 private:
  // Lower is better.
  using Score = std::tuple<size_t, bool, bool, double, size_t>;
  using Choice = std::set<std::pair<Score, NodeId>>;

  static NodeId SomeNode() { return NodeId{static_cast<uint64_t>(Between(1, 8))}; }
  static uint64_t Best(const Choice& choice) {
    return choice.empty() ? 0 : Raw(choice.begin()->second);
  }

  static Score Fitness(const Pool& node, const Request& request) {
    const int64_t cpus = node.total.amounts.Get(kCpu);
    const bool is_near = node.node == request.near && (cpus == 0 || node.free_cpus() > 0);
    return {request.strategy == Request::Strategy::kSpread ? node.leases.size() : 0, !is_near,
            node.total.amounts.Get(kGpu) > 0,
            cpus == 0 ? 0 : -static_cast<double>(node.free_cpus()) / cpus, node.leases.size()};
  }

  ResourceTable table_;
  uint64_t last_lease_ = 0;
};

RC_GTEST_PROP(Placement, GivesTheBestOfAllNodesOrTheNearestReason, ()) {
  Nodes nodes;
  for (int64_t steps = Between(20, 150); steps > 0; --steps) {
    OneIn(2) ? nodes.Change() : nodes.PlaceSomething();
  }
}

}  // namespace
}  // namespace covey::head
