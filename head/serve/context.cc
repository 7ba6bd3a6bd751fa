#include "head/serve/context.h"

#include <algorithm>

namespace covey::head {

std::vector<const Node*> HostsByAge(const Cluster& cluster) {
  std::vector<const Node*> hosts;
  for (const auto& [id, node] : cluster.members().nodes()) {
    if (!node.lost_reason && !node.record.info().for_driver()) hosts.push_back(&node);
  }
  std::ranges::sort(
      hosts, {}, [](const Node* node) { return std::pair(node->draining, node->record.number()); });
  return hosts;
}

}  // namespace covey::head
