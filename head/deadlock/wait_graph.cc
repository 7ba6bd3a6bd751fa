#include "head/deadlock/wait_graph.h"

#include <algorithm>
#include <deque>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/strong_components.hpp>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

using Stuck = internal::Waits::Stuck;

constexpr size_t kMostLines = 20;

// Tells processes with the same name apart, by numbers in the order of their first mention.
class Names {
 public:
  void Count(const Stuck& stuck) { processes_[stuck.name()].insert(stuck.lease()); }

  std::string Of(const Stuck& stuck) {
    if (processes_[stuck.name()].size() < 2) return stuck.name();
    std::map<uint64_t, size_t>& numbers = numbers_[stuck.name()];
    const size_t number = numbers.try_emplace(stuck.lease(), numbers.size() + 1).first->second;
    return absl::StrCat(stuck.name(), " #", number);
  }

 private:
  std::map<std::string, std::set<uint64_t>> processes_;
  std::map<std::string, std::map<uint64_t, size_t>> numbers_;
};

std::string Compose(std::vector<std::string> lines, bool for_resources) {
  if (lines.size() > kMostLines) {
    const size_t more = lines.size() - kMostLines;
    lines.resize(kMostLines);
    lines.push_back(absl::StrCat("and so on, through ", more, " more, back to the first"));
  }
  return ToUtf8(absl::StrCat(
      "deadlock: this wait can never end, because\n  ", absl::StrJoin(lines, "\n  "), "\n",
      for_resources ? "Work that waits keeps what it holds. Run less of it at once, let it ask for "
                      "less, or add a worker with more."
                    : "An actor whose calls all wait takes no other. Return the reference instead "
                      "of waiting for it, or raise the actor's max_concurrency."));
}

}  // namespace

WaitGraph::WaitGraph(const std::map<NodeId, internal::Waits>& reports,
                     const std::map<NodeId, std::set<WaitId>>& ending,
                     const DeadlockDetector::Listener& listener)
    : listener_(listener) {
  // All that a blocker may name must be there before any is resolved.
  std::vector<std::pair<size_t, const Blockers*>> makings;
  std::vector<size_t> processes;
  for (const auto& [node, report] : reports) {
    for (const Stuck& stuck : report.stuck()) {
      const LeaseId lease{stuck.lease()};
      if (listener_.NodeOf(lease) != node || !stuck_.insert(lease).second) continue;
      processes.push_back(Add({.kind = Vertex::Kind::kProcess, .node = node, .stuck = &stuck}));
      processes_[lease] = processes.back();
    }
    for (const internal::Waits::Making& making : report.making()) {
      const ObjectId id = ObjectId::Of(making.object());
      if (id.node != node) continue;
      objects_[id] = Add({.kind = Vertex::Kind::kAll, .node = node});
      makings.emplace_back(objects_[id], &making.blockers());
    }
  }
  for (const auto& [making, blockers] : makings) LinkToAll(making, *blockers);
  for (const size_t process : processes) {
    const auto found = ending.find(vertices_[process].node);
    AddWaits(process, found == ending.end() ? nullptr : &found->second);
  }
  Solve();
}

size_t WaitGraph::Add(Vertex vertex) {
  vertices_.push_back(std::move(vertex));
  return vertices_.size() - 1;
}

void WaitGraph::Link(size_t from, size_t to) {
  vertices_[from].needs.push_back(to);
  vertices_[to].needed_by.push_back(from);
}

void WaitGraph::AddWaits(size_t process, const std::set<WaitId>* ending) {
  const NodeId node = vertices_[process].node;
  const Stuck& stuck = *vertices_[process].stuck;
  vertices_[process].missing = stuck.waits().empty() ? 0 : 1;
  for (const internal::Waits::Wait& wait : stuck.waits()) {
    const WaitId id = {LeaseId{stuck.lease()}, wait.number()};
    if (!waits_.try_emplace(id, vertices_.size()).second) continue;
    const size_t vertex =
        Add({.kind = Vertex::Kind::kWait, .node = node, .stuck = &stuck, .wait = &wait});
    Link(process, vertex);
    if (ending && ending->contains(id)) continue;
    uint64_t reported = 0;
    for (const internal::Waits::Alternative& alternative : wait.alternatives()) {
      const size_t all =
          Add({.kind = Vertex::Kind::kAll, .node = node, .weight = alternative.count()});
      Link(vertex, all);
      LinkToAll(all, alternative.blockers());
      reported += alternative.count();
    }
    vertices_[vertex].missing = std::min(wait.needed(), reported);
  }
}

void WaitGraph::LinkToAll(size_t from, const Blockers& blockers) {
  for (const internal::Waits::Blocker& blocker : blockers) {
    if (const std::optional<size_t> to = Resolve(vertices_[from].node, blocker)) {
      Link(from, *to);
      ++vertices_[from].missing;
    }
  }
}

std::optional<size_t> WaitGraph::Resolve(NodeId node, const internal::Waits::Blocker& blocker) {
  const auto process = [&](LeaseId lease) {
    const auto found = processes_.find(lease);
    return found == processes_.end() ? std::nullopt : std::optional(found->second);
  };
  if (blocker.has_lease()) return process(LeaseId{blocker.lease()});
  if (blocker.has_object()) return VertexOf(ObjectId::Of(blocker.object()));
  if (blocker.has_actor()) {
    const ObjectId actor = ObjectId::Of(blocker.actor());
    const std::optional<LeaseId> lease = listener_.LeaseOf(actor);
    return lease ? process(*lease) : VertexOf(actor);
  }
  if (!blocker.has_demand()) return std::nullopt;
  const auto [entry, is_new] = demands_.try_emplace({node, blocker.demand()}, vertices_.size());
  if (is_new) {
    Add({.kind = Vertex::Kind::kRequest, .node = node, .missing = 1, .demand = blocker.demand()});
  }
  return entry->second;
}

size_t WaitGraph::VertexOf(ObjectId id) {
  const auto [entry, is_new] = objects_.try_emplace(id, vertices_.size());
  if (is_new) Add({.kind = Vertex::Kind::kRequest, .missing = 1, .id = id});
  return entry->second;
}

void WaitGraph::Solve() {
  std::vector<size_t> free;
  for (size_t i = 0; i < vertices_.size(); ++i) {
    if (!vertices_[i].blocked()) free.push_back(i);
  }
  // Each process that gets on may free what a request needs, and so let more get on.
  do {
    Spread(std::move(free));
    free = ReviewRequests();
  } while (!free.empty());
}

void WaitGraph::Spread(std::vector<size_t> free) {
  while (!free.empty()) {
    const Vertex& vertex = vertices_[free.back()];
    free.pop_back();
    if (vertex.kind == Vertex::Kind::kProcess) stuck_.erase(LeaseId{vertex.stuck->lease()});
    for (const size_t index : vertex.needed_by) {
      Vertex& dependent = vertices_[index];
      if (!dependent.blocked()) continue;
      dependent.missing -= std::min(dependent.missing, vertex.weight);
      if (!dependent.blocked()) free.push_back(index);
    }
  }
}

std::vector<size_t> WaitGraph::ReviewRequests() {
  std::vector<size_t> free;
  for (size_t i = 0; i < vertices_.size() && !stuck_.empty(); ++i) {
    Vertex& request = vertices_[i];
    if (request.kind != Vertex::Kind::kRequest || !request.blocked()) continue;
    std::optional<DeadlockDetector::Starved> starved =
        request.demand ? listener_.Starves(request.node, *request.demand, stuck_)
                       : listener_.Starves(request.id, stuck_);
    request.needs.clear();
    if (!starved) {
      request.missing = 0;
      free.push_back(i);
      continue;
    }
    request.what = std::move(starved->what);
    for (const LeaseId holder : starved->holders) {
      if (stuck_.contains(holder)) request.needs.push_back(processes_.at(holder));
    }
  }
  return free;
}

std::vector<WaitGraph::Deadlock> WaitGraph::FindDeadlocks() const {
  if (stuck_.empty()) return {};
  boost::adjacency_list<> graph(vertices_.size());
  for (size_t from = 0; from < vertices_.size(); ++from) {
    for (const size_t to : vertices_[from].needs) {
      if (vertices_[from].blocked() && vertices_[to].blocked()) boost::add_edge(from, to, graph);
    }
  }
  std::vector<size_t> component(vertices_.size());
  std::vector<bool> waits_for_another(boost::strong_components(graph, component.data()));
  for (const auto edge : boost::make_iterator_range(boost::edges(graph))) {
    const size_t from = component[boost::source(edge, graph)];
    if (from != component[boost::target(edge, graph)]) waits_for_another[from] = true;
  }

  std::map<size_t, Deadlock> by_component;
  for (size_t i = 0; i < vertices_.size(); ++i) {
    if (vertices_[i].blocked() && !waits_for_another[component[i]]) {
      Include(vertices_[i], by_component[component[i]]);
    }
  }
  std::vector<Deadlock> deadlocks;
  for (auto& [number, deadlock] : by_component) {
    if (!deadlock.waits.empty()) deadlocks.push_back(std::move(deadlock));
  }
  return deadlocks;
}

void WaitGraph::Include(const Vertex& vertex, Deadlock& deadlock) const {
  if (vertex.kind != Vertex::Kind::kRequest) deadlock.nodes.insert(vertex.node);
  if (vertex.kind != Vertex::Kind::kWait) return;
  const WaitId id = {LeaseId{vertex.stuck->lease()}, vertex.wait->number()};
  if (deadlock.waits.empty() ||
      vertex.wait->age_ms() <= vertices_[waits_.at(deadlock.youngest)].wait->age_ms()) {
    deadlock.youngest = id;
    deadlock.youngest_node = vertex.node;
  }
  deadlock.waits.insert(id);
}

std::vector<size_t> WaitGraph::CycleFrom(size_t wait) const {
  absl::flat_hash_map<size_t, size_t> came_from;
  for (std::deque<size_t> queue = {wait}; !came_from.contains(wait); queue.pop_front()) {
    COVEY_CHECK(!queue.empty());
    for (const size_t next : vertices_[queue.front()].needs) {
      if (vertices_[next].blocked() && came_from.try_emplace(next, queue.front()).second) {
        queue.push_back(next);
      }
    }
  }
  std::vector<size_t> cycle = {came_from.at(wait)};
  while (cycle.back() != wait) cycle.push_back(came_from.at(cycle.back()));
  std::ranges::reverse(cycle);
  return cycle;
}

std::string WaitGraph::Explain(const Deadlock& deadlock) const {
  Names names;
  for (const auto& [lease, number] : deadlock.waits) {
    names.Count(*vertices_[processes_.at(lease)].stuck);
  }
  std::vector<std::string> lines;
  bool for_resources = false;
  const Stuck* waiter = nullptr;
  for (const size_t index : CycleFrom(waits_.at(deadlock.youngest))) {
    const Vertex& vertex = vertices_[index];
    if (vertex.kind == Vertex::Kind::kWait) waiter = vertex.stuck;
    if (!waiter || vertex.kind == Vertex::Kind::kWait || vertex.kind == Vertex::Kind::kAll)
      continue;
    std::string& line = lines.emplace_back(names.Of(*waiter) + " waits for ");
    if (vertex.kind == Vertex::Kind::kRequest) {
      std::vector<std::string> holders;
      holders.reserve(vertex.needs.size());
      for (const size_t holder : vertex.needs)
        holders.push_back(names.Of(*vertices_[holder].stuck));
      absl::StrAppend(&line, vertex.what, "; what it needs is held by ", JoinWords(holders),
                      holders.size() > 1 ? ", which wait too" : "");
      for_resources = true;
    } else if (vertex.stuck == waiter) {
      line += "a call to its own process";
    } else {
      absl::StrAppend(&line, "a call to the process that runs ", names.Of(*vertex.stuck));
    }
    waiter = nullptr;
  }
  return Compose(std::move(lines), for_resources);
}

}  // namespace covey::head
