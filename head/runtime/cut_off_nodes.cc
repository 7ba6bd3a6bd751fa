#include "head/runtime/cut_off_nodes.h"

namespace covey::head {
namespace {

// Longer than a worker takes to give another up, so a node that fails again and again stays here.
constexpr Duration kTimeShunned = std::chrono::minutes(2);

}  // namespace

void CutOffNodes::Add(NodeId node, std::string why, Instant now) {
  cuts_[node] = {std::move(why), now};
}

bool CutOffNodes::Expire(Instant now) {
  const auto is_old = [&](const auto& entry) { return now - entry.second.noticed >= kTimeShunned; };
  return absl::erase_if(cuts_, is_old) > 0;
}

std::string CutOffNodes::Why(NodeId node) const {
  const auto found = cuts_.find(node);
  return found == cuts_.end() ? "" : found->second.why;
}

std::vector<NodeId> CutOffNodes::nodes() const {
  std::vector<NodeId> nodes;
  nodes.reserve(cuts_.size());
  for (const auto& [node, cut] : cuts_) nodes.push_back(node);
  return nodes;
}

}  // namespace covey::head
