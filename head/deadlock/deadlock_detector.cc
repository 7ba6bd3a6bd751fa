#include "head/deadlock/deadlock_detector.h"

#include <algorithm>

#include "head/deadlock/wait_graph.h"

namespace covey::head {

void DeadlockDetector::OnWaits(NodeId node, const internal::Waits& waits) {
  // It may remember a survey of an earlier head, which must not pass for an answer.
  last_survey_ = std::max(last_survey_, waits.survey());
  if (waits.stuck().empty() && waits.making().empty()) return Forget(node);
  reports_[node] = waits;

  const auto failed = failed_.find(node);
  if (failed == failed_.end()) return;
  const std::set<WaitId> before = std::exchange(failed->second, {});
  for (const internal::Waits::Stuck& stuck : waits.stuck()) {
    for (const internal::Waits::Wait& wait : stuck.waits()) {
      const WaitId id = {LeaseId{stuck.lease()}, wait.number()};
      if (before.contains(id)) failed->second.insert(id);
    }
  }
}

void DeadlockDetector::Forget(NodeId node) {
  reports_.erase(node);
  failed_.erase(node);
  std::erase_if(suspects_, [&](const auto& entry) { return entry.first.first.contains(node); });
}

void DeadlockDetector::Check() {
  const std::map<Suspect, uint64_t> earlier = std::exchange(suspects_, {});
  if (std::ranges::all_of(reports_,
                          [](const auto& entry) { return entry.second.stuck().empty(); })) {
    return;
  }
  const WaitGraph graph(reports_, failed_, listener_);
  for (const WaitGraph::Deadlock& deadlock : graph.FindDeadlocks()) {
    const Suspect suspect = {deadlock.nodes, deadlock.waits};
    const auto known = earlier.find(suspect);
    if (known == earlier.end()) {
      suspects_[suspect] = Survey(deadlock.nodes);
    } else if (!HaveAnswered(deadlock.nodes, known->second)) {
      suspects_.insert(*known);
    } else {
      failed_[deadlock.youngest_node].insert(deadlock.youngest);
      auto& fail = *listener_.Tell(deadlock.youngest_node).mutable_fail_wait();
      fail.set_lease(Raw(deadlock.youngest.first));
      fail.set_wait(deadlock.youngest.second);
      fail.mutable_failure()->set_kind(internal::Failure::DEADLOCK);
      fail.mutable_failure()->set_message(graph.Explain(deadlock));
    }
  }
}

uint64_t DeadlockDetector::Survey(const std::set<NodeId>& nodes) {
  ++last_survey_;
  for (const NodeId node : nodes) listener_.Tell(node).set_survey(last_survey_);
  return last_survey_;
}

bool DeadlockDetector::HaveAnswered(const std::set<NodeId>& nodes, uint64_t survey) const {
  return std::ranges::all_of(nodes,
                             [&](NodeId node) { return reports_.at(node).survey() >= survey; });
}

}  // namespace covey::head
