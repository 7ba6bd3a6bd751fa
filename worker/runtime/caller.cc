#include "worker/runtime/caller.h"

#include <algorithm>
#include <ranges>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

namespace covey::worker {
namespace {

using internal::Failure;

// A program's last words to an actor, such as a line to log, still count if they are taken up soon.
constexpr Duration kOrphanGrace = std::chrono::seconds(1);

// Half of all serials, so that streams never run out. Processes' blocks are below.
constexpr uint64_t kFirstOwnSerial = uint64_t{1} << 63;

}  // namespace

Caller::Caller(Mail& mail, Objects& objects, Handover& handover, Timers& timers, World& world,
               int64_t node_cpus)
    : mail_(mail),
      objects_(objects),
      timers_(timers),
      calls_(mail, objects, handover),
      tasks_(calls_, mail, objects, timers, node_cpus),
      actors_(calls_, mail),
      router_(calls_, mail, objects, timers, world),
      gateway_(calls_, router_, mail, objects, world),
      lineage_(objects),
      last_serial_(kFirstOwnSerial) {}

std::shared_ptr<const TaskKind> Caller::KindOf(const internal::Origin& origin,
                                               const internal::Profile& profile) {
  auto& kind = kinds_[absl::StrCat(origin.owner(), " ", profile.SerializeAsString())];
  if (!kind) kind = std::make_shared<TaskKind>(TaskKind{origin, profile});
  return kind;
}

void Caller::Submit(ProcessId process, internal::Call call, std::shared_ptr<const TaskKind> kind,
                    const internal::Origin& origin) {
  const ObjectId id = ObjectId::Of(call.id());
  for (uint32_t i = 0; i < call.returns(); ++i) {
    objects_.Expect(id.Plus(i), id.serial);
    objects_.Hold(process, id.Plus(i));
    objects_.Want(process, id.Plus(i));
  }
  for (auto& dependency : *call.mutable_dependencies()) dependency.clear_value();
  PendingCall& pending = calls_.Add(std::move(call));
  pending.caller = process;
  pending.kind = std::move(kind);
  pending.owner = origin.owner();
  pending.depth = origin.depth() + 1;
  if (pending.IsToActor()) actors_.Add(pending);
  if (pending.missing == 0) Start(pending);
}

void Caller::OnDependencyReady(uint64_t serial, ObjectId dependency) {
  PendingCall* pending = calls_.Find(serial);
  if (!pending || pending->missing == 0) return;
  if (const internal::Value& value = *objects_.Find(dependency); value.has_failure()) {
    OnLeaving(*pending);
    return calls_.Fail(*pending, value);
  }
  if (--pending->missing > 0) return;
  if (pending->IsToActor()) actors_.OnChanged(*pending);
  Start(*pending);
}

void Caller::Start(PendingCall& pending) {
  if (const internal::Value* failure = calls_.FindFailedDependency(pending)) {
    OnLeaving(pending);
    calls_.Fail(pending, *failure);
  } else if (pending.kind) {
    tasks_.Add(pending);
  } else if (pending.IsRequest()) {
    router_.Add(pending);
  }
}

void Caller::Enqueue(PendingCall& pending, bool at_front) {
  pending.kind ? tasks_.Add(pending, at_front) : actors_.Add(pending, at_front);
}

void Caller::OnLeaving(const PendingCall& pending) {
  if (pending.kind) tasks_.OnLeaving(pending);
  if (pending.IsToActor()) actors_.OnChanged(pending);
}

// What hosts say.

PendingCall* Caller::FindSent(NodeId host, const internal::Id& id) {
  PendingCall* pending = calls_.Find(id.serial());
  return pending && pending->lease != LeaseId{} && pending->host == host ? pending : nullptr;
}

void Caller::OnYield(NodeId host, internal::Yield& yield) {
  PendingCall* pending = FindSent(host, yield.call());
  const bool is_wanted = pending && (pending->IsRequest() ? router_.OnItem(*pending, yield.item())
                                                          : pending->call->streaming());
  if (!is_wanted) return objects_.Discard(yield.item());
  calls_.AddItem(*pending, std::move(*yield.mutable_item()), last_serial_ += 2);
}

void Caller::OnFinish(NodeId host, internal::Finish& finish) {
  PendingCall* pending = FindSent(host, finish.call());
  if (!pending) {
    for (const internal::Value& result : finish.results()) objects_.Discard(result);
    return;
  }
  if (pending->IsRequest()) return router_.OnFinish(*pending, finish);
  if (pending->kind) tasks_.OnRan(*pending, finish.micros());
  OnLeaving(*pending);
  if (finish.retry() && pending->TakeRetry()) {
    CallTable::TakeBack(*pending);
    return Enqueue(*pending, true);
  }
  if (pending->kind && std::ranges::any_of(finish.results(), &internal::Value::has_blob)) {
    lineage_.Remember(*pending);
  }
  calls_.Finish(*pending, finish);
}

void Caller::OnGiveBack(NodeId host, const internal::PeerItem::GiveBack& give_back) {
  for (const internal::Id& id : std::views::reverse(give_back.calls())) {
    PendingCall* pending = FindSent(host, id);
    if (!pending) continue;
    if (pending->IsRequest()) {
      router_.OnGiveBack(*pending, give_back.is_full());
      continue;
    }
    OnLeaving(*pending);
    CallTable::TakeBack(*pending);
    pending->cancelled ? calls_.Fail(*pending, Cancellation(pending->call->name()))
                       : Enqueue(*pending, true);
  }
}

void Caller::OnEnded(const internal::PeerItem::Ended& ended) {
  actors_.OnLeaseEnded(ended);
  router_.OnLeaseEnded(ended);
  for (PendingCall* task : tasks_.EndLease(LeaseId{ended.lease()})) {
    const auto is_task = [&](const internal::Id& id) { return id.serial() == task->serial(); };
    if (std::any_of(ended.lost().begin(), ended.lost().end(), is_task)) {
      // A node that says so itself is draining, which is no fault of the task's.
      const bool drained = ended.why().failure().kind() == Failure::NODE_DIED;
      const bool is_free = drained && !task->cancelled && task->call->max_retries() != 0;
      is_free ? tasks_.Add(*task, true) : OnTaskLost(*task, ended.why());
    } else {
      task->cancelled ? calls_.Fail(*task, Cancellation(task->call->name()))
                      : tasks_.Add(*task, true);
    }
  }
}

void Caller::OnHostGone(NodeId host, const std::string& why, bool is_lost) {
  const Failure::Kind kind = is_lost ? Failure::NODE_DIED : Failure::WORKER_CRASHED;
  for (const LeaseId lease : tasks_.LeasesOn(host)) {
    for (PendingCall* task : tasks_.EndLease(lease)) OnTaskLost(*task, FailedValue(kind, why));
  }
  actors_.OnHostGone(host, FailedValue(Failure::ACTOR_UNAVAILABLE, why), is_lost);
  router_.OnHostGone(host, why, is_lost);
}

void Caller::OnTaskLost(PendingCall& task, const internal::Value& why) {
  if (task.TakeRetry()) return tasks_.Add(task, true);
  const char* verdict = task.cancelled ? " was cancelled: " : " failed, with no retry left: ";
  calls_.Fail(task,
              FailedValue(why.failure().kind(), absl::StrCat("task ", task.call->name(), verdict,
                                                             why.failure().message())));
}

// Cancelling.

void Caller::Cancel(const internal::Cancel& cancel) {
  const ObjectId object = ObjectId::Of(cancel.object());
  if (object.node != mail_.self()) {
    *mail_.ToHead().mutable_cancel() = cancel;
    return;
  }
  // A stream's first link is made long before its call ends.
  PendingCall* pending = calls_.Find(object.serial);
  if (!pending) pending = calls_.Find(objects_.MakerOf(object));
  if (pending) CancelCall(*pending, cancel);
}

void Caller::CancelCall(PendingCall& pending, internal::Cancel cancel) {
  if (pending.IsRouted()) return router_.Cancel(pending);
  pending.cancelled = true;
  if (pending.lease == LeaseId{}) {
    OnLeaving(pending);
    return calls_.Fail(pending, Cancellation(pending.call->name()));
  }
  if (!pending.kind) cancel.set_force(false);
  calls_.SendCancel(pending, std::move(cancel));
}

void Caller::CancelChildren(ObjectId parent, bool force) {
  if (!calls_.HasChildren(parent)) return;
  internal::Cancel cancel;
  cancel.set_force(force);
  cancel.set_recursive(true);
  for (const uint64_t serial : calls_.Select([&](const PendingCall& pending) {
         return pending.call->has_parent() && ObjectId::Of(pending.call->parent()) == parent;
       })) {
    CancelCall(*calls_.Find(serial), cancel);
  }
}

void Caller::OnOwnerGone(uint64_t owner) {
  gone_owners_.emplace(owner, timers_.now() + kOrphanGrace);
}

void Caller::OnJobEnded(JobId job) {
  lineage_.ForgetJob(job);
  OnOwnerGone(Raw(job));
}

void Caller::Tidy() {
  calls_.Tidy();
  absl::erase_if(kinds_, [](const auto& entry) { return entry.second.use_count() == 1; });
  AwaitedElsewhere();

  const auto is_due = [&](const auto& owner) { return owner.second <= timers_.now(); };
  if (std::ranges::none_of(gone_owners_, is_due)) return;
  internal::Cancel cancel;
  cancel.set_only_if_waiting(true);
  for (const uint64_t serial : calls_.Select([&](const PendingCall& pending) {
         const auto owner = gone_owners_.find(pending.owner);
         return pending.IsToActor() && owner != gone_owners_.end() && is_due(*owner);
       })) {
    CancelCall(*calls_.Find(serial), cancel);
  }
  absl::erase_if(gone_owners_, is_due);
}

// Making objects for others.

void Caller::OnMake(const internal::FromHead::Make& make) {
  const ObjectId id = ObjectId::Of(make.id());
  if (objects_.MakerOf(id) == 0) {
    const internal::Value* value = objects_.Find(id);
    const bool is_lost = value && make.has_lost_blob() && !objects_.HasCopy(id) &&
                         BlobId::Of(value->blob().id()) == BlobId::Of(make.lost_blob());
    if (!value || is_lost) Rebuild(id);
  }
  objects_.KeepAgain(id);
  if (make.depth() == 0) return;
  awaited_elsewhere_.insert(id);
  Urge(id, make.depth());
}

void Caller::Rebuild(ObjectId id) {
  const Lineage::Task* task = lineage_.Find(id.serial);
  if (!task || task->call.max_retries() == 0) {
    const char* why =
        objects_.Find(id)
            ? "its last copy went with a node, and no task can make it again"
            : "nothing held it any more, so it was freed, and no task can make it again";
    objects_.Expect(id, 0);
    return objects_.Set(id, FailedValue(Failure::OBJECT_LOST,
                                        absl::StrCat("object ", id.Hex(), " is lost: ", why)));
  }
  objects_.Expect(id, task->call.id().serial());
  if (HasCall(task->call.id().serial())) return;

  internal::Call call = task->call;
  for (internal::Call::Dependency& dependency : *call.mutable_dependencies()) {
    const internal::Value& value = dependency.value();
    if (value.has_blob() || !value.contained().empty()) dependency.clear_value();
  }
  PendingCall& pending = calls_.Add(std::move(call));
  pending.TakeRetry();
  pending.kind = task->kind;
  pending.depth = task->depth;
  if (pending.missing == 0) Start(pending);
}

// Waits.

void Caller::Urge(ObjectId object, uint32_t depth) {
  for (std::vector<ObjectId> rest = {object}; !rest.empty();) {
    const ObjectId id = rest.back();
    rest.pop_back();
    PendingCall* pending = objects_.Urge(id, depth) ? calls_.Find(objects_.MakerOf(id)) : nullptr;
    if (!pending) continue;
    if (pending->missing > 0) {
      for (const auto& input : pending->call->dependencies())
        rest.push_back(ObjectId::Of(input.id()));
    }
    if (!pending->kind || pending->depth >= depth) continue;
    const bool is_queued = pending->list && pending->lease == LeaseId{};
    if (is_queued) tasks_.OnLeaving(*pending);
    pending->depth = depth;
    if (is_queued) tasks_.Add(*pending);
  }
}

void Caller::FindBlockers(std::vector<ObjectId> objects,
                          google::protobuf::RepeatedPtrField<internal::Waits::Blocker>& blockers,
                          int64_t& budget) const {
  absl::flat_hash_set<ObjectId> seen;
  absl::btree_set<LeaseId> leases;
  absl::btree_set<uint64_t> demands;
  absl::btree_set<ObjectId> actors;
  absl::btree_set<ObjectId> elsewhere;
  while (!objects.empty() && --budget >= 0) {
    const ObjectId id = objects.back();
    objects.pop_back();
    if (!seen.insert(id).second) continue;
    const PendingCall* pending = calls_.Find(objects_.MakerOf(id));
    if (!pending) {
      if (!objects_.IsSettled(id)) elsewhere.insert(id);
    } else if (pending->lease != LeaseId{}) {
      leases.insert(pending->lease);
    } else if (pending->IsRouted()) {
      if (const std::optional<LeaseId> lease = router_.BlockerOf(*pending)) leases.insert(*lease);
    } else if (pending->kind && pending->missing == 0) {
      demands.insert(tasks_.DemandOf(*pending));
    } else {
      for (const auto& input : pending->call->dependencies())
        objects.push_back(ObjectId::Of(input.id()));
      if (!pending->IsToActor()) continue;
      actors.insert(ObjectId::Of(pending->call->actor()));
      objects.push_back(pending->list->front().tail());
    }
  }
  for (const LeaseId lease : leases) blockers.Add()->set_lease(Raw(lease));
  for (const uint64_t demand : demands) blockers.Add()->set_demand(demand);
  for (const ObjectId id : actors) id.WriteTo(blockers.Add()->mutable_actor());
  for (const ObjectId id : elsewhere) id.WriteTo(blockers.Add()->mutable_object());
}

const absl::btree_set<ObjectId>& Caller::AwaitedElsewhere() {
  absl::erase_if(awaited_elsewhere_, [&](ObjectId id) { return objects_.MakerOf(id) == 0; });
  return awaited_elsewhere_;
}

void Caller::Flush() {
  actors_.Flush();
  router_.Flush();
  tasks_.Flush();
}

void Caller::Resync() {
  actors_.Resync();
  router_.Resync();
  tasks_.Resync();
}

}  // namespace covey::worker
