#include "head/runtime/runtime.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/cluster/cluster_status.h"

namespace covey::head {
namespace {

using internal::Control;
using internal::Failure;
using internal::ToHead;

void DescribeGroup(const Group* group, const std::string& asked_for,
                   internal::ControlReply& reply) {
  if (group) {
    *reply.add_groups() = group->Describe();
  } else {
    *reply.mutable_failure() =
        MakeFailure(Failure::NOT_FOUND, "there is no placement group " + asked_for);
  }
}

const internal::Origin& OriginOf(const internal::RuntimeRecord& record) {
  if (record.has_actor()) return record.actor().origin();
  return record.has_group() ? record.group().origin() : record.tasks().hosting().origin();
}

}  // namespace

Runtime::Runtime(Cluster& cluster, bool is_private, const std::vector<internal::RuntimeRow>& rows,
                 Effects& effects)
    : cluster_(cluster),
      rows_(!is_private),
      context_{cluster_, mail_, rows_, jobs_, objects_, is_private} {
  cluster_.SetListener(*this);
  Restore(rows, effects);
  for (const auto& [id, node] : cluster_.members().nodes()) unsynced_.insert(id);
}

void Runtime::Restore(const std::vector<internal::RuntimeRow>& rows, Effects& effects) {
  std::map<uint64_t, internal::RuntimeRecord> oldest_first;
  std::vector<internal::RuntimeRecord> task_leases;
  for (const internal::RuntimeRow& row : rows) {
    internal::RuntimeRecord record;
    if (!record.ParseFromString(row.record())) record.Clear();
    if (record.has_job()) {
      jobs_.Start(record.job());
    } else if (record.has_object()) {
      objects_.Restore(ObjectId::Of(record.object().id()), record.object().value());
    } else if (record.has_serving()) {
      service_records_.push_back(std::move(*record.mutable_serving()));
    } else if (record.has_autoscaler()) {
      autoscaler_records_.push_back(std::move(*record.mutable_autoscaler()));
    } else if (record.has_tasks()) {
      task_leases.push_back(std::move(record));
    } else if (record.has_actor() || record.has_group()) {
      const uint64_t number = std::max(record.actor().number(), record.group().number());
      oldest_first.emplace(number, std::move(record));
    } else {
      effects.log.push_back("dropping the unreadable record " + absl::CEscape(row.key()));
      effects.writes.add_rows()->set_key(row.key());
    }
  }
  for (auto& [number, record] : oldest_first) {
    context_.last_number = number;
    unrestored_.push_back(std::move(record));
  }
  std::ranges::move(task_leases, std::back_inserter(unrestored_));
}

void Runtime::SetService(Service& service) {
  context_.service = &service;
  service.Restore(std::exchange(service_records_, {}));
  RestoreWhatHasAnOwner();
}

void Runtime::RestorePending(bool orphans_too) {
  for (internal::RuntimeRecord& record : std::exchange(unrestored_, {})) {
    const bool detached = record.actor().spec().detached() || record.group().spec().detached();
    if (!orphans_too && !detached && !jobs_.ParentOf(OriginOf(record))) {
      unrestored_.push_back(std::move(record));
    } else if (record.has_actor()) {
      actors_.Restore(std::move(*record.mutable_actor()));
    } else if (record.has_group()) {
      groups_.Restore(std::move(*record.mutable_group()));
    } else {
      demands_.Restore(record.tasks());
    }
  }
  cluster_.Settle();
  if (orphans_too && unsynced_.empty()) objects_.EndRecovery();
}

std::string Runtime::WhyNeeded(NodeId node) const {
  if (recovering()) return "is kept until all workers have reported to the new head";
  if (jobs_.HasDriverOn(node)) return "has a driver attached";
  if (demands_.HasAnyOf(node)) return "has called tasks that are not done";
  const auto stays = [&](NodeId id) {
    const Node* other = cluster_.members().FindLive(id);
    return other && id != node && !other->draining && !other->told_to_drain;
  };
  return objects_.DependsOn(node, stays) ? "has the only copy of an object" : "";
}

// What workers say.

absl::Status Runtime::OnPayload(NodeId node, const std::string& payload) {
  internal::ToHeadItems items;
  if (!items.ParseFromString(payload)) {
    return absl::InvalidArgumentError("the worker sent a malformed parcel");
  }
  for (const ToHead& item : items.items()) {
    OnItem(node, item);
    cluster_.Settle();
  }
  return absl::OkStatus();
}

void Runtime::OnItem(NodeId node, const ToHead& item) {
  switch (item.item_case()) {
    case ToHead::kHold:
      return objects_.OnHold(node, ObjectId::Of(item.hold()));
    case ToHead::kRelease: {
      const ObjectId id = ObjectId::Of(item.release());
      if (Actor* actor = actors_.Find(id)) actor->Unwatch(node);
      early_watches_.erase({node, id});
      return objects_.OnRelease(node, id);
    }
    case ToHead::kKeep:
      return objects_.OnKeep(node, item.keep());
    case ToHead::kWatch:
      return objects_.OnWatch(node, item.watch());
    case ToHead::kWatchActor:
      return OnWatchActor(node, ObjectId::Of(item.watch_actor()));
    case ToHead::kDemand:
      return demands_.OnDemand(node, item.demand());
    case ToHead::kHosts:
      return actors_.OnHosts(node, LeaseId{item.hosts()});
    case ToHead::kConstructed:
      return actors_.OnConstructed(node, LeaseId{item.constructed()});
    case ToHead::kLend:
      return cluster_.Lend(node, LeaseId{item.lend().lease()}, item.lend().lent());
    case ToHead::kAsk: {
      internal::ControlReply reply = Answer(node, item.ask());
      cluster_.Settle();
      internal::FromHead::Answer& answer = *Tell(node).mutable_answer();
      answer.set_number(item.ask().number());
      *answer.mutable_reply() = std::move(reply);
      return;
    }
    case ToHead::kEndJob:
      return jobs_.OnEnd(node, JobId{item.end_job()});
    case ToHead::kServesJob:
      return jobs_.OnServes(node, JobId{item.serves_job()});
    case ToHead::kCancel:
      *Tell(NodeId{item.cancel().object().node()}).mutable_cancel() = item.cancel();
      return;
    case ToHead::kBarrier:
      return Tell(node).set_barrier(item.barrier());
    case ToHead::kFlushed:
      return objects_.OnFlushed(node, item.flushed());
    case ToHead::kNotUploaded:
      return objects_.OnNotUploaded(node, item.not_uploaded());
    case ToHead::kWaits:
      deadlocks_.OnWaits(node, item.waits());
      return deadlocks_.Check();
    case ToHead::kSynced:
      jobs_.OnSynced(node, item.synced());
      context_.service->OnSynced(node);
      return StopAwaiting(node);
    case ToHead::kServing:
      return context_.service->OnNews(node, item.serving());
    case ToHead::ITEM_NOT_SET:
      return;
  }
}

void Runtime::OnWatchActor(NodeId node, ObjectId id) {
  if (unsynced_.empty() || actors_.Find(id)) return actors_.OnWatch(node, id);
  early_watches_.emplace(node, id);
}

internal::ControlReply Runtime::Answer(NodeId node, const ToHead::Ask& ask) {
  const Control& control = ask.control();
  internal::ControlReply reply;
  switch (control.request_case()) {
    case Control::kStartJob: {
      internal::Job job = control.start_job();
      if (const absl::Status named = CheckNames(job.name(), job.name_space()); !named.ok()) {
        *reply.mutable_failure() = MakeFailure(internal::Failure::INVALID, named.message());
        break;
      }
      job.mutable_home()->set_node(Raw(node));
      jobs_.Start(job);
      break;
    }
    case Control::kCreateActor:
      actors_.Create(node, ask.origin(), control.create_actor(), reply);
      break;
    case Control::kFindActor:
      actors_.Lookup(node, control.find_actor().name(),
                     NameSpace(control.find_actor().name_space(), ask.origin()), reply);
      break;
    case Control::kKillActor:
      if (Actor* actor = actors_.Find(ObjectId::Of(control.kill_actor().actor()))) {
        actor->Kill(control.kill_actor().may_restart(), ObjectId{node, ask.number()});
      }
      break;
    case Control::kCreateGroup:
      if (actors_.Find(ObjectId::Of(control.create_group().id()))) {
        *reply.mutable_failure() = MakeFailure(Failure::INVALID, "the group's id is an actor's");
      } else if (auto failure = groups_.Create(ask.origin(), control.create_group())) {
        *reply.mutable_failure() = *std::move(failure);
      }
      break;
    case Control::kRemoveGroup:
      groups_.Remove(ObjectId::Of(control.remove_group()));
      break;
    case Control::kFindGroup: {
      const std::string& name = control.find_group().name();
      const std::string& name_space = NameSpace(control.find_group().name_space(), ask.origin());
      DescribeGroup(
          groups_.FindByName(name, name_space),
          absl::StrCat("named ", JsonQuote(name), " in namespace ", JsonQuote(name_space)), reply);
      break;
    }
    case Control::kDescribeGroup: {
      const ObjectId id = ObjectId::Of(control.describe_group());
      DescribeGroup(groups_.Find(id), id.Hex(), reply);
      break;
    }
    case Control::kListGroups:
      groups_.List(*reply.mutable_groups());
      break;
    case Control::kResources:
      *reply.mutable_status()->mutable_cluster() = TotalResources(cluster_);
      *reply.mutable_status()->mutable_available() = AvailableResources(cluster_);
      break;
    case Control::kStatus:
      *reply.mutable_status() = DescribeCluster(cluster_);
      break;
    case Control::kListActors:
      *reply.mutable_actors() = actors_.List(control.list_actors());
      break;
    case Control::kServe:
      return context_.service->OnRequest(ask.origin(), control.serve());
    case Control::REQUEST_NOT_SET:
      *reply.mutable_failure() =
          MakeFailure(Failure::INVALID, "the head does not know this request");
      break;
  }
  return reply;
}

void Runtime::OnNodeLost(NodeId node, const std::string& why) {
  mail_.OnNodeLost(node);
  std::vector<NodeId> others;
  for (const auto& [id, other] : cluster_.members().nodes()) {
    if (!other.lost_reason) others.push_back(id);
  }
  objects_.OnNodeLost(node, why, others);
  deadlocks_.Forget(node);
  jobs_.OnNodeLost(node, why);
  demands_.OnNodeLost(node, why);
  context_.service->OnNodeLost(node);
  absl::erase_if(early_watches_, [&](const auto& watch) { return watch.first == node; });
  StopAwaiting(node);
}

void Runtime::StopAwaiting(NodeId node) {
  if (unsynced_.erase(node) == 0 || !unsynced_.empty()) return;
  objects_.EndRecovery();
  for (const auto& [watcher, id] : std::exchange(early_watches_, {})) actors_.OnWatch(watcher, id);
}

// What the object directory and the deadlock detector ask.

void Runtime::StoreObject(ObjectId id, const internal::Value* value) {
  if (!value) return rows_.Erase(Rows::Kind::kObject, id.Hex());
  rows_.Put(Rows::Kind::kObject, id.Hex(), [&](internal::RuntimeRecord& record) {
    id.WriteTo(record.mutable_object()->mutable_id());
    *record.mutable_object()->mutable_value() = *value;
  });
}

std::optional<Starved> Runtime::Starves(NodeId node, uint64_t demand,
                                        const DeadlockDetector::Leases& stuck) const {
  return demands_.Starves(node, demand, stuck);
}

std::optional<Starved> Runtime::Starves(ObjectId id, const DeadlockDetector::Leases& stuck) const {
  if (const Actor* actor = actors_.Find(id)) return actor->Starves(stuck);
  const Group* group = groups_.Find(id);
  return group && group->Wants() > 0 ? group->Starves(stuck) : std::nullopt;
}

std::optional<LeaseId> Runtime::LeaseOf(ObjectId actor) const {
  const Actor* found = actors_.Find(actor);
  if (!found || !found->record().has_lease()) return std::nullopt;
  return LeaseId{found->record().lease().lease()};
}

std::optional<NodeId> Runtime::NodeOf(LeaseId lease) const {
  const Lease* found = cluster_.table().FindLease(lease);
  if (!found || cluster_.IsStopping(lease)) return std::nullopt;
  return found->allocation.node;
}

// The end of a step.

void Runtime::Settle() {
  actors_.Sweep();
  groups_.Sweep();
  demands_.Sweep();
}

void Runtime::Flush(internal::StoreBatch& batch) {
  rows_.Flush(batch);
  mail_.Flush();
}

void Runtime::CheckInvariants() const {
  objects_.CheckInvariants();
  actors_.CheckInvariants();
  demands_.CheckInvariants();
}

}  // namespace covey::head
