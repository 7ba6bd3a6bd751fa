#include "worker/runtime/objects.h"

#include <algorithm>

#include "common/check.h"
#include "common/sparse.h"

namespace covey::worker {
namespace {

constexpr int kMostItemsAhead = 64;
constexpr size_t kMostBytesAhead = 256 * 1024;

bool SameBlob(const internal::Value& value, BlobId blob) {
  return value.has_blob() && BlobId::Of(value.blob().id()) == blob;
}

}  // namespace

uint64_t Objects::Entry::StoredBytes() const {
  if (!value || value->form() == internal::Value::CODE) return 0;
  return has_copy ? value->blob().size() : made_here * value->data().size();
}

Objects::Entry& Objects::Acquire(ObjectId id) {
  const auto [place, is_new] = entries_.try_emplace(id);
  Entry& entry = place->second;
  entry.shared |= is_new;
  if (entry.shared && !entry.held_at_head) SendHold(id, entry);
  return entry;
}

void Objects::Hold(ProcessId process, ObjectId id) {
  Acquire(id).pins += held_[process].insert(id).second;
}

void Objects::Release(ProcessId process, ObjectId id) {
  const auto found = held_.find(process);
  if (found != held_.end() && found->second.erase(id) > 0) Unpin(id);
}

void Objects::ReleaseAll(ProcessId process) {
  const auto held = held_.extract(process);
  if (!held) return;
  // In order, so that a simulation replays.
  std::vector<ObjectId> ids(held.mapped().begin(), held.mapped().end());
  std::ranges::sort(ids);
  for (const ObjectId id : ids) Unpin(id);
}

bool Objects::Holds(ProcessId process, ObjectId id) const {
  const auto found = held_.find(process);
  return found != held_.end() && found->second.contains(id);
}

void Objects::Pin(ObjectId id) { ++Acquire(id).pins; }

void Objects::Unpin(ObjectId id) {
  if (--entries_.at(id).pins == 0) let_go_.push_back(id);
}

void Objects::Expect(ObjectId id, uint64_t call) {
  Entry& entry = entries_[id];
  if (!std::exchange(entry.made_here, true) && !entry.has_copy)
    stored_bytes_ += entry.StoredBytes();
  entry.maker = call;
  entry.depth = 0;
  let_go_.push_back(id);
}

uint64_t Objects::MakerOf(ObjectId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? 0 : found->second.maker;
}

const internal::Value* Objects::Find(ObjectId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second.value.get();
}

bool Objects::IsSettled(ObjectId id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.IsSettled();
}

bool Objects::HasCopy(ObjectId id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.has_copy;
}

bool Objects::NamesSelf(const internal::Blob& blob) const {
  return std::any_of(blob.copies().begin(), blob.copies().end(), [&](const internal::Peer& peer) {
    return NodeId{peer.node()} == mail_.self();
  });
}

void Objects::Set(ObjectId id, internal::Value value) {
  Entry& entry = entries_.at(id);
  const bool has_copy = value.has_blob() && NamesSelf(value.blob());
  if (value.has_blob() && !has_copy) {
    entry.shared = true;
    Acquire(id);
    let_go_.push_back(id);
  }
  entry.maker = 0;
  Assign(id, entry, std::move(value), has_copy);
}

void Objects::Discard(const internal::Value& value) {
  if (value.has_blob() && NamesSelf(value.blob())) world_.Drop(BlobId::Of(value.blob().id()));
}

void Objects::Learn(ObjectId id, const internal::Value& value) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || !found->second.held_at_head) return;
  Entry& entry = found->second;
  if (entry.value ? !entry.value->has_blob() : entry.maker != 0) return;
  if (entry.has_copy) return Wake(id, entry);
  Assign(id, entry, value, false);
}

void Objects::Assign(ObjectId id, Entry& entry, internal::Value value, bool has_copy) {
  for (const internal::Id& inner : value.contained()) Pin(ObjectId::Of(inner));
  const bool same = value.has_blob() && SameBlob(entry.Value(), BlobId::Of(value.blob().id()));
  if (entry.value) Clear(entry);
  entry.value = std::make_unique<internal::Value>(std::move(value));
  entry.has_copy = has_copy;
  stored_bytes_ += entry.StoredBytes();
  if (entry.shared && entry.made_here && !same) Publish(id);
  Wake(id, entry);
}

void Objects::Wake(ObjectId id, Entry& entry) {
  entry.watched = false;
  entry.depth = 0;
  for (const Waiter waiter : entry.waiters) {
    if (waiter.kind != Waiter::Kind::kProcess) {
      woken_.emplace_back(id, waiter);
    } else if (Holds(ProcessId{waiter.number}, id)) {
      SendValue(ProcessId{waiter.number}, id, entry);
    }
  }
  entry.waiters.clear();
}

void Objects::Clear(Entry& entry) {
  for (const internal::Id& inner : entry.Value().contained()) Unpin(ObjectId::Of(inner));
  if (entry.has_copy) world_.Drop(BlobId::Of(entry.Value().blob().id()));
  stored_bytes_ -= entry.StoredBytes();
}

void Objects::OnCopied(ObjectId id, BlobId blob) {
  Entry& entry = entries_.at(id);
  if (!SameBlob(entry.Value(), blob)) return world_.Drop(blob);
  if (std::exchange(entry.has_copy, true)) return;
  stored_bytes_ += entry.StoredBytes();
  if (!NamesSelf(entry.Value().blob()))
    *entry.value->mutable_blob()->add_copies() = mail_.self_peer();
  Publish(id);
}

void Objects::SendValue(ProcessId process, ObjectId id, const Entry& entry) {
  size_t bytes = 0;
  const auto send = [&](ObjectId of, const internal::Value* value) {
    if (!value) return false;
    internal::ToProcess::Ready& ready = *mail_.ToProcess(process, BytesOf(*value)).add_ready();
    of.WriteTo(ready.mutable_id());
    *ready.mutable_value() = *value;
    bytes += BytesOf(*value);
    return true;
  };
  // After a stream's link go its item and the next link, and so on, so that a reader who is behind
  // need not ask for each. See References::OnReady.
  const internal::Value* value = entry.value.get();
  for (int items = 1; send(id, value) && value->form() == internal::Value::STREAM_LINK; ++items) {
    if (value->contained_size() != 2) return;
    const ObjectId item = ObjectId::Of(value->contained(0));
    if (!send(item, Find(item)) || items == kMostItemsAhead || bytes >= kMostBytesAhead) return;
    id = ObjectId::Of(value->contained(1));
    value = Find(id);
  }
}

void Objects::Want(ProcessId process, ObjectId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  if (entry.value) return SendValue(process, id, entry);
  entry.waiters.push_back({Waiter::Kind::kProcess, Raw(process)});
  if (entry.maker == 0 && !entry.watched) SendWatch(id, entry);
}

void Objects::Await(ObjectId id, Waiter waiter) {
  Entry& entry = entries_.at(id);
  entry.waiters.push_back(waiter);
  if (entry.maker == 0 && !entry.watched) SendWatch(id, entry);
}

bool Objects::Urge(ObjectId id, uint32_t depth) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return false;
  Entry& entry = found->second;
  if (entry.IsSettled() || entry.depth >= depth) return false;
  entry.depth = depth;
  if (entry.maker == 0) SendWatch(id, entry);
  return true;
}

void Objects::SendHold(ObjectId id, Entry& entry) {
  entry.held_at_head = true;
  ++holds_sent_;
  id.WriteTo(mail_.ToHead().mutable_hold());
}

void Objects::SendWatch(ObjectId id, Entry& entry) {
  entry.watched = true;
  internal::ToHead::Watch& watch = *mail_.ToHead().mutable_watch();
  id.WriteTo(watch.mutable_id());
  watch.set_depth(entry.depth);
}

void Objects::Share(ObjectId id) {
  Entry& entry = entries_.at(id);
  if (std::exchange(entry.shared, true)) return;
  SendHold(id, entry);
  Publish(id);
}

void Objects::Publish(ObjectId id) {
  // A stream is a chain as long as it has items, so this must not recurse.
  for (std::vector<ObjectId> rest = {id}; !rest.empty();) {
    const ObjectId next = rest.back();
    rest.pop_back();
    Entry& entry = entries_.at(next);
    for (const internal::Id& contained : entry.Value().contained()) {
      const ObjectId inner_id = ObjectId::Of(contained);
      Entry& inner = entries_.at(inner_id);
      if (std::exchange(inner.shared, true)) continue;
      SendHold(inner_id, inner);
      rest.push_back(inner_id);
    }
    entry.kept = true;
    internal::ToHead::Keep& keep = *mail_.ToHead(BytesOf(entry.Value())).mutable_keep();
    next.WriteTo(keep.mutable_id());
    if (entry.value && entry.maker == 0) *keep.mutable_value() = *entry.value;
  }
}

void Objects::HoldAgain(ObjectId id) { SendHold(id, entries_.at(id)); }

void Objects::KeepAgain(ObjectId id) { entries_.at(id).shared ? Publish(id) : Share(id); }

void Objects::OnFree(ObjectId id) {
  if (const auto found = entries_.find(id); found != entries_.end()) {
    found->second.kept = false;
    let_go_.push_back(id);
  }
}

std::vector<ObjectId> Objects::Collect() {
  std::vector<ObjectId> released;
  while (!let_go_.empty()) {
    const ObjectId id = let_go_.back();
    let_go_.pop_back();
    const auto found = entries_.find(id);
    if (found == entries_.end() || found->second.pins > 0) continue;
    Entry& entry = found->second;
    if (std::exchange(entry.held_at_head, false)) {
      id.WriteTo(mail_.ToHead().mutable_release());
      released.push_back(id);
    }
    entry.watched = false;
    if (entry.kept) continue;
    if (entry.value) Clear(entry);
    entries_.erase(found);
  }
  return released;
}

void Objects::Resync() {
  std::vector<ObjectId> ids;
  for (const auto& [id, entry] : entries_) {
    if (entry.shared) ids.push_back(id);
  }
  std::ranges::sort(ids);
  for (const ObjectId id : ids) {
    if (entries_.at(id).held_at_head) HoldAgain(id);
  }
  for (const ObjectId id : ids) {
    Entry& entry = entries_.at(id);
    if (entry.kept) Publish(id);
    if (entry.watched) SendWatch(id, entry);
  }
}

void Objects::Tidy() {
  ShrinkIfSparse(entries_);
  for (auto& [process, ids] : held_) ShrinkIfSparse(ids);
  let_go_.shrink_to_fit();
}

void Objects::CheckInvariants() const {
  for (const auto& [process, ids] : held_) {
    for (const ObjectId id : ids) COVEY_CHECK(entries_.at(id).pins > 0);
  }
  uint64_t bytes = 0;
  for (const auto& [id, entry] : entries_) {
    const bool held = entry.pins > 0;
    COVEY_CHECK(held || entry.kept || !let_go_.empty());
    COVEY_CHECK(!held || entry.shared == entry.held_at_head);
    COVEY_CHECK(entry.shared || (entry.made_here && !entry.kept && !entry.watched));
    for (const internal::Id& inner : entry.Value().contained()) {
      COVEY_CHECK(entries_.at(ObjectId::Of(inner)).pins > 0);
    }
    bytes += entry.StoredBytes();
  }
  COVEY_CHECK(bytes == stored_bytes_);
}

}  // namespace covey::worker
