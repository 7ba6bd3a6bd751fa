#include "worker/runtime/task_queues.h"

#include <algorithm>

#include <absl/hash/hash.h>

#include "common/resources.h"

namespace covey::worker {
namespace {

using namespace std::chrono_literals;

// How much work a lease may have waiting. A task that takes longer than this is a long one.
constexpr Duration kBacklog = 2ms;
constexpr size_t kMostTasksOnALease = 512;

// With no task finished in this time, the estimates are taken to be wrong.
constexpr Duration kStall = 10ms;

// Long enough for a program to read a result and submit the next task.
constexpr Duration kLinger = 3ms;

// A demand starts at this many leases and doubles as they come, so that it is never far above what
// the tasks turn out to need.
constexpr uint32_t kFirstLeases = 16;

// Folding costs a task less time than the memory would, once its queue has outgrown the caches.
constexpr size_t kMostUnfolded = 4096;

constexpr size_t kMostEstimates = 10'000;

size_t FunctionOf(const PendingCall& task) {
  return absl::HashOf(task.call->code().serial(), task.call->name());
}

}  // namespace

uint64_t TaskQueues::QueueFor(const PendingCall& task) {
  const auto [place, is_new] = numbers_.try_emplace({task.kind.get(), task.depth});
  if (!is_new) return place->second;
  Queue& queue = queues_[++last_number_];
  queue.kind = task.kind;
  queue.depth = task.depth;
  queue.last_progress = timers_.now();
  ForEachAttachment(queue.kind->profile.environment(), [&](ObjectId id) {
    objects_.Pin(id);
    objects_.Share(id);
  });
  return place->second = last_number_;
}

uint64_t TaskQueues::DemandOf(const PendingCall& task) const {
  return numbers_.at({task.kind.get(), task.depth});
}

void TaskQueues::Add(PendingCall& task, bool at_front) {
  const uint64_t number = QueueFor(task);
  CallList& waiting = queues_.at(number).waiting;
  at_front ? waiting.PushFront(task) : waiting.PushBack(task);
  if (!at_front && waiting.size() > kMostUnfolded) far_back_.push_back(task.serial());
  changed_.insert(number);
}

void TaskQueues::OnLeaving(const PendingCall& task) {
  if (!task.list) return;
  if (task.lease == LeaseId{}) {
    changed_.insert(DemandOf(task));
    return;
  }
  const uint64_t number = leases_.at(task.lease).queue;
  if (task.list->size() == 1) queues_.at(number).hungry.insert(task.lease);
  changed_.insert(number);
}

void TaskQueues::OnRan(const PendingCall& task, uint64_t micros) {
  Lease& lease = leases_.at(task.lease);
  Queue& queue = queues_.at(lease.queue);
  lease.last_progress = queue.last_progress = timers_.now();
  lease.recalled = false;
  queue.hungry.insert(task.lease);

  if (estimates_.size() > kMostEstimates) estimates_.clear();
  const Duration took = std::chrono::microseconds(std::clamp<uint64_t>(micros, 1, 4'000));
  Duration& estimate = estimates_.try_emplace(FunctionOf(task), took).first->second;
  estimate += (took - estimate) / 4;
}

Duration TaskQueues::Estimate(const PendingCall& task) const {
  const auto found = estimates_.find(FunctionOf(task));
  return found == estimates_.end() ? kBacklog : found->second;
}

void TaskQueues::OnOffer(NodeId host, const internal::PeerItem::Offer& offer) {
  const LeaseId id{offer.lease()};
  const auto queue = queues_.find(offer.demand());
  if (reclaimed_early_.erase(id) > 0 || queue == queues_.end()) {
    return mail_.ToPeer(host).set_dismiss(offer.lease());
  }
  const auto [place, is_new] = leases_.try_emplace(id);
  if (!is_new) return;
  place->second.queue = offer.demand();
  place->second.host = host;
  place->second.last_progress = timers_.now();
  ++queue->second.leases;
  queue->second.hungry.insert(id);
  changed_.insert(offer.demand());
}

void TaskQueues::OnReclaim(LeaseId lease) {
  const auto found = leases_.find(lease);
  if (found == leases_.end()) {
    reclaimed_early_.insert(lease);
    return timers_.After(1min, [this, lease] { reclaimed_early_.erase(lease); });
  }
  found->second.closed = true;
  changed_.insert(found->second.queue);
  if (found->second.sent.size() > 1) Recall(lease, found->second);
}

void TaskQueues::OnRefusal(const internal::FromHead::Refusal& refusal) {
  const auto found = queues_.find(refusal.demand());
  if (found == queues_.end()) return;
  Queue& queue = found->second;
  internal::Value failure;
  *failure.mutable_failure() = refusal.failure();
  while (!queue.waiting.empty()) calls_.Fail(queue.waiting.front(), failure);
  // A new demand with this number may have crossed the refusal.
  if (queue.demanded > 0) SendDemand(refusal.demand(), queue, 0);
  changed_.insert(refusal.demand());
}

std::vector<PendingCall*> TaskQueues::EndLease(LeaseId lease) {
  std::vector<PendingCall*> tasks;
  const auto found = leases_.find(lease);
  if (found == leases_.end()) return tasks;
  for (CallList& sent = found->second.sent; !sent.empty(); CallTable::TakeBack(sent.back())) {
    tasks.push_back(&sent.back());
  }
  Queue& queue = queues_.at(found->second.queue);
  --queue.leases;
  queue.hungry.erase(lease);
  queue.may_lower = true;
  changed_.insert(found->second.queue);
  leases_.erase(found);
  return tasks;
}

std::vector<LeaseId> TaskQueues::LeasesOn(NodeId host) const {
  std::vector<LeaseId> ids;
  for (const auto& [id, lease] : leases_) {
    if (lease.host == host) ids.push_back(id);
  }
  return ids;
}

void TaskQueues::Flush() {
  while (!changed_.empty()) {
    const uint64_t number = *changed_.begin();
    Queue& queue = queues_.at(number);
    Feed(queue);
    UpdateDemand(number, queue);
    changed_.erase(number);
    if (!queue.waiting.empty() || queue.leases > 0 || queue.demanded > 0) continue;
    ForEachAttachment(queue.kind->profile.environment(), [&](ObjectId id) { objects_.Unpin(id); });
    numbers_.erase({queue.kind.get(), queue.depth});
    queues_.erase(number);
  }
  // Here, since no caller of Flush has a reference into a call.
  for (const uint64_t serial : far_back_) {
    if (PendingCall* task = calls_.Find(serial)) task->call.Fold();
  }
  far_back_.clear();
}

void TaskQueues::Feed(Queue& queue) {
  const std::vector<LeaseId> hungry(queue.hungry.begin(), queue.hungry.end());
  // Every idle lease gets a task before any gets a second.
  for (const LeaseId id : hungry) {
    Lease& lease = leases_.at(id);
    if (lease.sent.empty() && !lease.closed && !queue.waiting.empty()) {
      Send(id, lease, queue.waiting.front());
    }
  }
  const size_t share = 1 + queue.waiting.size() / std::max(queue.leases, 1U);
  for (const LeaseId id : hungry) {
    Lease& lease = leases_.at(id);
    for (size_t added = 0; added < share && !queue.waiting.empty() && !lease.closed; ++added) {
      const Duration each = std::max(Estimate(queue.waiting.front()), Estimate(lease.sent.back()));
      const size_t room = std::min<size_t>(kBacklog / each, kMostTasksOnALease);
      if (lease.sent.size() >= room) break;
      Send(id, lease, queue.waiting.front());
    }
    if (!lease.sent.empty()) queue.hungry.erase(id);
    Review(id, lease);
  }
}

void TaskQueues::Send(LeaseId id, Lease& lease, PendingCall& task) {
  if (lease.sent.empty()) {
    lease.last_progress = timers_.now();
    lease.recalled = false;
  }
  lease.closed = ++lease.calls_made == task.kind->profile.max_calls();
  lease.sent.PushBack(task);
  calls_.Send(task, id, lease.host);
}

// Dismisses a lease that has lain idle, and recalls what waits behind a task that is taking long.
void TaskQueues::Review(LeaseId id, Lease& lease) {
  const bool idle = lease.sent.empty();
  if (!idle && (lease.sent.size() == 1 || lease.recalled)) return;
  const Duration left = lease.last_progress + (idle ? kLinger : kStall) - timers_.now();
  if (left <= Duration::zero() || (idle && lease.closed))
    return idle ? Dismiss(id) : Recall(id, lease);
  if (std::exchange(lease.has_timer, true)) return;
  timers_.After(std::min<Duration>(left, kLinger), [this, id] {
    const auto found = leases_.find(id);
    if (found == leases_.end()) return;
    found->second.has_timer = false;
    // Tasks that have come since the last Flush have the first claim on an idle one.
    changed_.insert(found->second.queue);
    if (!found->second.sent.empty()) Review(id, found->second);
  });
}

void TaskQueues::Recall(LeaseId id, Lease& lease) {
  lease.recalled = true;
  mail_.ToPeer(lease.host).set_recall(Raw(id));
}

void TaskQueues::Dismiss(LeaseId id) {
  mail_.ToPeer(leases_.at(id).host).set_dismiss(Raw(id));
  EndLease(id);
}

uint32_t TaskQueues::LeasesWanted(const Queue& queue) const {
  if (queue.waiting.empty()) return queue.leases;
  uint64_t more = std::min<uint64_t>(queue.waiting.size(), std::max(kFirstLeases, queue.leases));
  const Duration each = Estimate(queue.waiting.front());
  const bool stalled = timers_.now() - queue.last_progress >= kStall;
  if (!stalled && queue.kind->profile.shape().amounts().cpu() < kWhole) {
    // No limit on CPUs holds these back, and while they get on, more processes than cores are
    // waste.
    const int64_t cores = std::max<int64_t>(1, node_cpus_ / kWhole);
    if (each < kBacklog || queue.leases == 0) {
      more = std::min<int64_t>(more, std::max<int64_t>(0, cores - queue.leases));
    }
  }
  return queue.leases + more;
}

// A demand rises at once and falls after a moment, so a queue that is empty now and then does not
// keep the head busy.
void TaskQueues::UpdateDemand(uint64_t number, Queue& queue) {
  const uint32_t wanted = LeasesWanted(queue);
  const bool may_lower = std::exchange(queue.may_lower, false);
  const uint64_t waiting = queue.waiting.size();
  const bool news = waiting > 2 * queue.told_waiting || 2 * waiting < queue.told_waiting;
  if (wanted > queue.demanded || (may_lower && (wanted < queue.demanded || news))) {
    // After a refusal, leases that are still running are no reason to ask again.
    if (queue.demanded > 0 || waiting > 0) SendDemand(number, queue, wanted);
  }
  const bool may_stall = waiting > 0 && timers_.now() - queue.last_progress < kStall;
  if ((wanted >= queue.demanded && !may_stall) || std::exchange(queue.has_timer, true)) return;
  timers_.After(kLinger, [this, number] {
    const auto found = queues_.find(number);
    if (found == queues_.end()) return;
    found->second.has_timer = false;
    found->second.may_lower = true;
    changed_.insert(number);
  });
}

void TaskQueues::SendDemand(uint64_t number, Queue& queue, uint32_t leases) {
  internal::ToHead::Demand& demand = *mail_.ToHead().mutable_demand();
  demand.set_number(number);
  demand.set_leases(leases);
  demand.set_waiting(queue.waiting.size());
  if (!queue.waiting.empty()) demand.set_name(queue.waiting.front().call->name());
  if (queue.demanded == 0) {
    *demand.mutable_origin() = queue.kind->origin;
    demand.mutable_origin()->set_depth(queue.depth);
    *demand.mutable_profile() = queue.kind->profile;
  }
  queue.demanded = leases;
  queue.told_waiting = queue.waiting.size();
}

void TaskQueues::Resync() {
  for (auto& [number, queue] : queues_) {
    const uint32_t leases = std::exchange(queue.demanded, 0);
    if (leases > 0) SendDemand(number, queue, leases);
  }
}

bool TaskQueues::WaitsBelow(uint32_t depth) const {
  return std::ranges::any_of(queues_, [&](const auto& entry) {
    return entry.second.depth > depth && !entry.second.waiting.empty();
  });
}

}  // namespace covey::worker
