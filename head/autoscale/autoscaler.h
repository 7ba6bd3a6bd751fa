#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>

#include "covey/v1/cluster.pb.h"
#include "head/autoscale/fleet.h"
#include "head/autoscale/stock.h"
#include "head/runtime/runtime.h"

namespace covey::head {

// Decides which nodes there should be: those that `min` keeps, and as many more as would hold what
// waits, for as long as they are in use. It does no I/O. Not thread-safe: owned by the head's core.
class NodeAutoscaler final : private Supplier {
 public:
  // The references must outlive this, and `runtime` must have had no event.
  NodeAutoscaler(AutoscalerSettings settings, uint64_t incarnation, Cluster& cluster,
                 Runtime& runtime, std::vector<std::string>& log);

  // Takes the provider's answers, and gives the calls to it.
  Fleet& fleet() {
    is_stale_ = true;
    return fleet_;
  }
  ProviderCalls TakeCalls() { return fleet_.TakeCalls(); }

  // Draws the consequences of the events so far. Call it before each Cluster::Schedule.
  void Settle();

  // Asks for nodes and drains them, if it is time to look. Call it when there is nothing more to
  // schedule, and schedule again if it returns true.
  bool Look(absl::Time date);

  v1::AutoscalerStatus Describe(absl::Time date) const;

  void CheckInvariants() const;

 private:
  // Supplier.
  Outlook OutlookFor(const Request& request) const override;
  std::string ExplainOutlook(const Request& request) const override;
  void OnNodeChanged(NodeId node) override { changed_nodes_.insert(node); }

  void TakeStock();
  void Inspect(const Launch& launch, const Node& node);

  // How many new nodes of each type what waits could use. Marks the launches that it would use.
  std::vector<int> Plan();
  void Grow(const std::vector<int>& wanted, absl::Time date);
  void Shrink();
  void MakeRoom();

  // Since when nothing has needed the launch. Nothing if something does.
  std::optional<Instant> IdleSince(const Launch& launch) const;
  void Dismiss(const Launch& launch, const std::string& why);

  const AutoscalerSettings settings_;
  Cluster& cluster_;
  const Runtime& runtime_;
  std::vector<std::string>& log_;
  Fleet fleet_;

  std::optional<Stock> stock_;
  bool is_stale_ = true;
  absl::btree_set<NodeId> changed_nodes_;

  Instant next_look_;
  std::vector<int> wanted_before_;
};

}  // namespace covey::head
