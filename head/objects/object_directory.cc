#include "head/objects/object_directory.h"

#include <algorithm>
#include <utility>

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

namespace covey::head {
namespace {

// Drivers' nodes come and go without end, so not every reason can be remembered.
constexpr size_t kLossesRemembered = 10'000;

template <typename Items, typename Matches>
void EraseIf(Items& items, Matches matches) {
  items.erase(std::remove_if(items.begin(), items.end(), matches), items.end());
}

template <typename Nodes>
void Erase(Nodes& nodes, NodeId node) {
  EraseIf(nodes, [&](NodeId other) { return other == node; });
}

auto IsOn(NodeId node) {
  return [node](const internal::Peer& copy) { return NodeId{copy.node()} == node; };
}

bool AreOneBlob(const internal::Value& a, const internal::Value& b) {
  return a.has_blob() && b.has_blob() && BlobId::Of(a.blob().id()) == BlobId::Of(b.blob().id());
}

// The order of a hash table differs from run to run, and must not show in what is sent.
std::vector<ObjectId> SortedOnce(std::vector<ObjectId> ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

}  // namespace

void ObjectDirectory::OnHold(NodeId node, ObjectId id) { Hold(MemberOf(node).holder, id); }

void ObjectDirectory::OnRelease(NodeId node, ObjectId id) {
  Member& member = MemberOf(node);
  if (member.watched.erase(id) > 0) Erase(records_.at(id).watchers, node);
  if (holders_.Remove(member.holder, id)) HoldUntilFlushed(id);
  Collect({id});
}

void ObjectDirectory::OnKeep(NodeId node, const internal::ToHead::Keep& keep) {
  const ObjectId id = ObjectId::Of(keep.id());
  // Also if this value does not stand, since its keeper's processes may yet read it.
  HoldContents(id, keep.value());
  Record& record = records_[id];
  AddKeeper(node, id, record);
  Erase(record.hearsay, node);
  if (keep.has_value() && !record.adopted) TakeValue(node, id, record, keep.value());
  Advance(id, record);
  Collect({id});
}

void ObjectDirectory::OnWatch(NodeId node, const internal::ToHead::Watch& watch) {
  const ObjectId id = ObjectId::Of(watch.id());
  Record& record = records_[id];
  if (MemberOf(node).watched.insert(id).second) record.watchers.push_back(node);
  record.depth = std::max(record.depth, watch.depth());
  Advance(id, record);
  Collect({id});
}

void ObjectDirectory::OnFlushed(NodeId node, uint64_t number) {
  const auto loss = losses_.find(number);
  if (loss != losses_.end() && loss->second.unflushed.erase(node) > 0) EndFlushedLosses();
}

void ObjectDirectory::OnNodeLost(NodeId node, const std::string& why,
                                 const std::vector<NodeId>& others) {
  RememberWhy(node, why);
  const Member member = std::move(MemberOf(node));
  members_.erase(node);

  Loss loss = {.holders = {member.holder}, .unflushed = {others.begin(), others.end()}};
  // What it had from a node that was lost before, it may have passed on and never told of.
  std::erase_if(losses_, [&](const auto& entry) {
    const Loss& earlier = entry.second;
    if (!earlier.unflushed.contains(node)) return false;
    absl::c_copy(earlier.holders, std::back_inserter(loss.holders));
    return true;
  });
  losses_.emplace(++last_loss_, std::move(loss));
  for (const NodeId other : others) {
    internal::FromHead::NodeLost& lost = *listener_.Tell(other).mutable_node_lost();
    lost.set_node(Raw(node));
    lost.set_number(last_loss_);
    lost.set_why(why);
  }

  std::vector<ObjectId> affected = Remove(node, member);
  // First, so that what goes with the node is not stored.
  EndFlushedLosses();
  for (const ObjectId id : affected) {
    const auto found = records_.find(id);
    if (found == records_.end()) continue;
    Record& record = found->second;
    if (id.node == node && !record.value && !record.adopted && !recovering()) Fail(id, record);
    Advance(id, record);
  }
  Collect(std::move(affected));
}

void ObjectDirectory::HoldFor(ObjectId holder, const std::vector<ObjectId>& objects) {
  for (const ObjectId id : objects) Hold({Holder::Kind::kActor, holder}, id);
}

void ObjectDirectory::ReleaseFor(ObjectId holder) {
  StopPreserving(holder);
  std::vector<ObjectId> unheld = holders_.Drop({Holder::Kind::kActor, holder});
  for (const ObjectId id : unheld) HoldUntilFlushed(id);
  Collect(std::move(unheld));
}

void ObjectDirectory::Adopt(ObjectId id) {
  Record& record = records_[id];
  record.adopted = true;
  StopAsking(id, record);
}

void ObjectDirectory::Make(ObjectId id, internal::Value value) {
  HoldContents(id, value);
  Record& record = records_[id];
  if (!record.IsReady()) record.value = std::make_unique<internal::Value>(std::move(value));
  Advance(id, record);
  Collect({id});
}

void ObjectDirectory::Disown(ObjectId id) {
  const auto found = records_.find(id);
  if (found == records_.end()) return;
  found->second.adopted = false;
  Advance(id, found->second);
  Collect({id});
}

const internal::Value* ObjectDirectory::Await(ObjectId id, uint32_t depth) {
  COVEY_CHECK(IsHeld(id));
  Record& record = records_[id];
  if (record.IsReady()) return record.value.get();
  record.depth = std::max(record.depth, depth);
  SendFor(id, record);
  Advance(id, record);
  if (record.IsReady()) return record.value.get();
  record.awaited = true;
  return nullptr;
}

std::vector<ObjectId> ObjectDirectory::TakeUnheld() {
  std::erase_if(unheld_, [&](ObjectId id) {
    const auto found = records_.find(id);
    return found == records_.end() || !found->second.adopted || IsHeld(id);
  });
  return SortedOnce(std::exchange(unheld_, {}));
}

std::vector<ObjectId> ObjectDirectory::TakeReady() { return std::exchange(ready_, {}); }

void ObjectDirectory::Restore(ObjectId id, internal::Value value) {
  records_[id].stored = true;
  if (value.has_blob()) files_[BlobId::Of(value.blob().id())] = id;
  Make(id, std::move(value));
}

void ObjectDirectory::EndRecovery() {
  if (phase_ == Phase::kSyncing) phase_ = Phase::kFlushing;
  EndFlushedLosses();
}

bool ObjectDirectory::DependsOn(NodeId node, absl::FunctionRef<bool(NodeId)> stays) const {
  const auto member = members_.find(node);
  if (member == members_.end()) return false;
  const auto is_safe = [&](const internal::Peer& copy) { return stays(NodeId{copy.node()}); };
  return !member->second.asked.empty() || absl::c_any_of(member->second.kept, [&](ObjectId id) {
    const Record& record = records_.at(id);
    if (!record.value) return true;
    return record.value->has_blob() && !record.stored &&
           absl::c_none_of(record.value->blob().copies(), is_safe);
  });
}

ObjectDirectory::Member& ObjectDirectory::MemberOf(NodeId node) {
  const auto [entry, is_new] = members_.try_emplace(node);
  if (is_new) entry->second.holder = {Holder::Kind::kNode, {node, ++last_stay_}};
  return entry->second;
}

void ObjectDirectory::Hold(const Holder& holder, ObjectId id) {
  holders_.Add(holder, id);
  records_[id].was_held = true;
}

// It may have been let go because the node that it was lent to is lost. That node's own hold may
// never have come, though it passed the reference on.
void ObjectDirectory::HoldUntilFlushed(ObjectId id) {
  if (!losses_.empty()) Hold(losses_.rbegin()->second.holders.front(), id);
}

void ObjectDirectory::HoldContents(ObjectId id, const internal::Value& value) {
  for (const internal::Id& inner : value.contained()) {
    Hold({Holder::Kind::kValue, id}, ObjectId::Of(inner));
  }
}

void ObjectDirectory::AddKeeper(NodeId node, ObjectId id, Record& record) {
  if (MemberOf(node).kept.insert(id).second) record.keepers.push_back(node);
}

void ObjectDirectory::TakeValue(NodeId sender, ObjectId id, Record& record,
                                const internal::Value& value) {
  // This is the answer. If it is of no use, the maker is asked again.
  StopAsking(id, record);
  if (!record.IsReady() && !(record.value && AreOneBlob(*record.value, value))) {
    record.value = std::make_unique<internal::Value>(value);
    if (value.has_blob()) record.value->mutable_blob()->clear_copies();
  }
  for (const internal::Peer& copy : value.blob().copies()) {
    const NodeId node{copy.node()};
    const internal::Peer* peer = listener_.FindPeer(node);
    // A node that has come back has none of the copies that it had.
    if (!peer || HasNotHeardOfLoss(sender, node)) continue;
    if (!absl::c_linear_search(record.keepers, node)) record.hearsay.push_back(node);
    AddKeeper(node, id, record);
    if (!AreOneBlob(*record.value, value)) continue;
    auto& copies = *record.value->mutable_blob()->mutable_copies();
    if (absl::c_none_of(copies, IsOn(node))) *copies.Add() = *peer;
  }
}

void ObjectDirectory::Advance(ObjectId id, Record& record) {
  if (!record.IsReady() && (record.awaited || !record.watchers.empty())) SendFor(id, record);
  if (!record.IsReady()) return;
  Answer(id, record);
  if (preservers_.IsHeld(id)) return Save({id});
  DropSpareFile(id, record);
  const bool only_here = record.keepers.empty() && !record.adopted && !record.value->has_blob();
  if (only_here && !record.stored && IsHeld(id)) Store(id, record);
}

void ObjectDirectory::SendFor(ObjectId id, Record& record) {
  if (record.adopted || (record.asked && *record.asked >= record.depth)) return;
  // A node that has yet to sync may have it, unless its maker has said that it is at work on it.
  if (recovering() && (record.value || !absl::c_linear_search(record.keepers, id.node))) return;
  if (!listener_.FindPeer(id.node)) return Fail(id, record);
  record.asked = record.depth;
  MemberOf(id.node).asked.insert(id);
  internal::FromHead::Make& make = *listener_.Tell(id.node).mutable_make();
  id.WriteTo(make.mutable_id());
  make.set_depth(record.depth);
  if (record.value) *make.mutable_lost_blob() = record.value->blob().id();
}

void ObjectDirectory::Answer(ObjectId id, Record& record) {
  for (const NodeId watcher : record.watchers) {
    members_.at(watcher).watched.erase(id);
    internal::FromHead::Ready& ready = *listener_.Tell(watcher).mutable_ready();
    id.WriteTo(ready.mutable_id());
    *ready.mutable_value() = *record.value;
    if (record.stored && record.value->has_blob()) {
      ready.mutable_value()->mutable_blob()->add_copies()->set_node(Raw(kHeadsCopy));
    }
  }
  record.watchers.clear();
  if (std::exchange(record.awaited, false)) ready_.push_back(id);
  record.depth = 0;
  StopAsking(id, record);
}

void ObjectDirectory::StopAsking(ObjectId id, Record& record) {
  if (std::exchange(record.asked, std::nullopt)) members_.at(id.node).asked.erase(id);
}

void ObjectDirectory::Fail(ObjectId id, Record& record) const {
  const auto known = why_lost_.find(id.node);
  const std::string why = known != why_lost_.end()
                              ? known->second
                              : absl::StrCat("node ", Hex(Raw(id.node)), " has left the cluster");
  const auto kind = record.value ? internal::Failure::OBJECT_LOST : internal::Failure::OWNER_DIED;
  const char* fate = record.value ? " has no copy left" : " has no value";
  record.value = std::make_unique<internal::Value>(
      FailedValue(kind, absl::StrCat("object ", id.Hex(), fate,
                                     ", and only the node that it came from could make it: ", why,
                                     ". Submit the work again.")));
}

void ObjectDirectory::Collect(std::vector<ObjectId> ids) {
  if (recovering()) return;
  // Not by recursion: a stream is a chain of any length.
  while (!ids.empty()) {
    const ObjectId id = ids.back();
    ids.pop_back();
    const auto found = records_.find(id);
    if (found == records_.end() || holders_.IsHeld(id)) continue;
    Record& record = found->second;
    if (record.adopted && std::exchange(record.was_held, false)) unheld_.push_back(id);
    if (record.adopted || !record.watchers.empty()) continue;
    Free(id, record);
    records_.erase(found);
    absl::c_copy(holders_.Drop({Holder::Kind::kValue, id}), std::back_inserter(ids));
  }
}

void ObjectDirectory::Free(ObjectId id, Record& record) {
  for (const NodeId keeper : record.keepers) {
    members_.at(keeper).kept.erase(id);
    if (absl::c_linear_search(record.hearsay, keeper)) continue;
    id.WriteTo(listener_.Tell(keeper).mutable_free());
  }
  StopAsking(id, record);
  if (record.stored) Unstore(id, record);
}

std::vector<ObjectId> ObjectDirectory::Remove(NodeId node, const Member& member) {
  std::vector<ObjectId> ids;
  for (const Ids* some : {&member.kept, &member.watched, &member.asked}) {
    ids.insert(ids.end(), some->begin(), some->end());
  }
  std::erase_if(uploads_, [&](const auto& entry) { return entry.second.from == node; });
  for (const ObjectId id : ids) {
    Record& record = records_.at(id);
    Erase(record.keepers, node);
    Erase(record.hearsay, node);
    Erase(record.watchers, node);
    if (id.node == node) record.asked.reset();
    if (record.value && record.value->has_blob()) {
      EraseIf(*record.value->mutable_blob()->mutable_copies(), IsOn(node));
    }
  }
  return SortedOnce(std::move(ids));
}

void ObjectDirectory::RememberWhy(NodeId node, const std::string& why) {
  if (why_lost_.insert_or_assign(node, why).second) lost_order_.push_back(node);
  if (lost_order_.size() <= kLossesRemembered) return;
  why_lost_.erase(lost_order_.front());
  lost_order_.pop_front();
}

bool ObjectDirectory::HasNotHeardOfLoss(NodeId sender, NodeId lost) const {
  return sender != lost && absl::c_any_of(losses_, [&](const auto& entry) {
           return entry.second.unflushed.contains(sender) &&
                  absl::c_any_of(entry.second.holders,
                                 [&](const Holder& holder) { return holder.id.node == lost; });
         });
}

void ObjectDirectory::EndFlushedLosses() {
  std::erase_if(losses_, [&](const auto& entry) {
    const Loss& loss = entry.second;
    if (!loss.unflushed.empty()) return false;
    for (const Holder& holder : loss.holders) Collect(holders_.Drop(holder));
    return true;
  });
  if (phase_ == Phase::kFlushing && losses_.empty()) Recover();
}

void ObjectDirectory::Recover() {
  phase_ = Phase::kRecovered;
  std::vector<ObjectId> ids;
  ids.reserve(records_.size());
  for (auto& [id, record] : records_) {
    // Its last holder may have gone while there was no head.
    record.was_held = true;
    ids.push_back(id);
  }
  std::ranges::sort(ids);
  for (const ObjectId id : ids) Advance(id, records_.at(id));
  Collect(std::move(ids));
}

void ObjectDirectory::CheckInvariants() const {
  holders_.CheckInvariants();
  preservers_.CheckInvariants();
  for (const auto& [id, upload] : uploads_) {
    COVEY_CHECK(preservers_.IsHeld(id) && !records_.at(id).stored);
    COVEY_CHECK(absl::c_any_of(records_.at(id).value->blob().copies(), IsOn(upload.from)));
  }
  for (const auto& [blob, id] : files_) COVEY_CHECK(records_.at(id).stored);
  size_t mentions = 0;
  for (const auto& [id, record] : records_) {
    COVEY_CHECK(IsHeld(id) || record.adopted || !record.watchers.empty());
    for (const NodeId node : record.keepers) COVEY_CHECK(members_.at(node).kept.contains(id));
    for (const NodeId node : record.watchers) COVEY_CHECK(members_.at(node).watched.contains(id));
    COVEY_CHECK(!record.asked || members_.at(id.node).asked.contains(id));
    mentions += record.keepers.size() + record.watchers.size() + record.asked.has_value();

    // Whoever waits has a reason to.
    if (record.awaited || !record.watchers.empty()) {
      COVEY_CHECK(!record.IsReady() && (record.asked || record.adopted || recovering()));
    }
    if (preservers_.IsHeld(id) && record.IsReady() && !record.adopted) {
      COVEY_CHECK(record.stored || uploads_.contains(id));
    }
    if (!record.value) continue;
    for (const internal::Peer& copy : record.value->blob().copies()) {
      COVEY_CHECK(absl::c_linear_search(record.keepers, NodeId{copy.node()}));
    }
    for (const internal::Id& inner : record.value->contained()) {
      COVEY_CHECK(holders_.Holds({Holder::Kind::kValue, id}, ObjectId::Of(inner)));
    }
  }
  for (const auto& [node, member] : members_) {
    mentions -= member.kept.size() + member.watched.size() + member.asked.size();
  }
  COVEY_CHECK(mentions == 0);
}

}  // namespace covey::head
