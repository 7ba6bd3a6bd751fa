#include "worker/runtime/call_table.h"

#include <absl/strings/str_format.h>

namespace covey::worker {
namespace {

// The most that the values of its dependencies add to a call.
constexpr size_t kMostValueBytes = 1 << 20;

}  // namespace

size_t BytesOf(const internal::Call& call) {
  size_t bytes = call.name().size() + call.arguments().size() + call.options().size() +
                 32 * (call.contained_size() + call.dependencies_size());
  for (const auto& dependency : call.dependencies()) bytes += BytesOf(dependency.value());
  if (call.has_http()) bytes += call.http().ByteSizeLong();
  return bytes;
}

internal::Value Cancellation(const std::string& name) {
  return FailedValue(internal::Failure::CANCELLED, name + " was cancelled");
}

PendingCall::PendingCall(internal::Call made)
    : call(std::move(made)), serial_(call->id().serial()) {
  if (call->streaming() || !call->deployment().empty()) {
    progress = std::make_unique<CallProgress>(CallProgress{.tail = ObjectId::Of(call->id())});
  }
}

bool PendingCall::TakeRetry() {
  if (cancelled || call->max_retries() == 0) return false;
  if (call->max_retries() > 0) call->set_max_retries(call->max_retries() - 1);
  return true;
}

void CallList::Remove(PendingCall& call) {
  if (CallList* list = std::exchange(call.list, nullptr)) {
    list->calls_.erase(list->calls_.iterator_to(call));
  }
}

void CallList::Insert(PendingCall& call) {
  Enlist(call);
  const auto is_later = [&](const PendingCall& other) { return other.serial() > call.serial(); };
  calls_.insert(std::ranges::find_if(calls_, is_later), call);
}

PendingCall& CallList::Enlist(PendingCall& call) {
  Remove(call);
  call.list = this;
  return call;
}

PendingCall& CallTable::Add(internal::Call&& call) {
  const ObjectId id = ObjectId::Of(call.id());
  PendingCall& pending = calls_.try_emplace(id.serial, std::move(call)).first->second;
  if (pending.call->has_parent()) ++child_counts_[ObjectId::Of(pending.call->parent())];
  if (pending.call->has_actor()) objects_.Pin(ObjectId::Of(pending.call->actor()));
  ForEachInput(*pending.call, [&](ObjectId input) { objects_.Pin(input); });
  for (const internal::Call::Dependency& dependency : pending.call->dependencies()) {
    const ObjectId input = ObjectId::Of(dependency.id());
    if (dependency.has_value() || objects_.IsSettled(input)) continue;
    ++pending.missing;
    objects_.Await(input, {Objects::Waiter::Kind::kCall, id.serial});
  }
  return pending;
}

PendingCall* CallTable::Find(uint64_t serial) {
  const auto found = calls_.find(serial);
  return found == calls_.end() ? nullptr : &found->second;
}

const PendingCall* CallTable::Find(uint64_t serial) const {
  return const_cast<CallTable*>(this)->Find(serial);
}

std::vector<uint64_t> CallTable::Select(absl::FunctionRef<bool(const PendingCall&)> test) const {
  std::vector<uint64_t> serials;
  for (const auto& [serial, pending] : calls_) {
    if (test(pending)) serials.push_back(serial);
  }
  std::ranges::sort(serials);
  return serials;
}

const internal::Value* CallTable::FindFailedDependency(const PendingCall& pending) const {
  for (const internal::Call::Dependency& dependency : pending.call->dependencies()) {
    const internal::Value* value = objects_.Find(ObjectId::Of(dependency.id()));
    if (value && value->has_failure() && !dependency.has_value()) return value;
  }
  return nullptr;
}

void CallTable::Send(PendingCall& pending, LeaseId lease, NodeId host) {
  size_t bytes = 0;
  for (internal::Call::Dependency& dependency : *pending.call->mutable_dependencies()) {
    if (dependency.has_value() && !dependency.value().has_blob()) continue;
    const internal::Value& value = *objects_.Find(ObjectId::Of(dependency.id()));
    bytes += BytesOf(value);
    if (bytes <= kMostValueBytes) *dependency.mutable_value() = value;
  }
  ForEachReference(*pending.call, [&](ObjectId id) { handover_.Give(host, id); });
  pending.lease = lease;
  pending.host = host;
  internal::PeerItem::Dispatch& dispatch =
      *mail_.ToPeer(host, BytesOf(*pending.call)).mutable_dispatch();
  dispatch.set_lease(Raw(lease));
  *dispatch.mutable_call() = *pending.call;
}

void CallTable::SendCancel(const PendingCall& pending, internal::Cancel cancel) {
  *cancel.mutable_object() = pending.call->id();
  internal::PeerItem::CancelAt& item = *mail_.ToPeer(pending.host).mutable_cancel();
  item.set_lease(Raw(pending.lease));
  *item.mutable_cancel() = std::move(cancel);
}

void CallTable::TakeBack(PendingCall& pending) {
  pending.lease = {};
  if (pending.progress) pending.progress->repeats = pending.progress->items;
  CallList::Remove(pending);
}

void CallTable::AddItem(PendingCall& pending, internal::Value item, uint64_t spare) {
  CallProgress& stream = *pending.progress;
  const bool is_repeat = stream.repeats > 0;
  if (is_repeat) --stream.repeats;
  if (is_repeat || objects_.MakerOf(stream.tail) != pending.serial()) {
    return objects_.Discard(item);
  }
  ++stream.items;
  // The host of a large item has to keep it under some id, so that is the blob's.
  const ObjectId item_id =
      item.has_blob() ? ObjectId::Of(item.blob().id()) : ObjectId{mail_.self(), spare};
  objects_.Expect(item_id, 0);
  objects_.Set(item_id, std::move(item));
  const ObjectId rest = {mail_.self(), spare + 1};
  objects_.Expect(rest, pending.serial());

  internal::Value link;
  link.set_form(internal::Value::STREAM_LINK);
  item_id.WriteTo(link.add_contained());
  rest.WriteTo(link.add_contained());
  objects_.Set(std::exchange(stream.tail, rest), std::move(link));
}

void CallTable::SetResult(const PendingCall& pending, ObjectId id, internal::Value value) {
  if (objects_.MakerOf(id) != pending.serial()) return objects_.Discard(value);
  objects_.Set(id, std::move(value));
}

void CallTable::Finish(PendingCall& pending, internal::Finish& finish) {
  auto& results = *finish.mutable_results();
  if (results.size() == 1 && results[0].has_failure()) return Fail(pending, std::move(results[0]));
  const ObjectId id = ObjectId::Of(pending.call->id());
  const uint32_t due = pending.call->streaming() ? 0 : pending.call->returns();
  if (std::cmp_not_equal(results.size(), due)) {
    for (const internal::Value& result : results) objects_.Discard(result);
    return Fail(pending, FailedValue(internal::Failure::SYSTEM,
                                     absl::StrFormat("%s gave %d results in place of %d",
                                                     pending.call->name(), results.size(), due)));
  }
  for (int i = 0; i < results.size(); ++i) SetResult(pending, id.Plus(i), std::move(results[i]));
  if (pending.call->streaming()) {
    internal::Value end;
    end.set_form(internal::Value::STREAM_END);
    SetResult(pending, pending.tail(), end);
    SetResult(pending, id.Plus(1), end);
  }
  Remove(pending);
}

void CallTable::Fail(PendingCall& pending, internal::Value failure) {
  FailResults(pending, std::move(failure));
  Remove(pending);
}

void CallTable::FailResults(PendingCall& pending, internal::Value failure) {
  const ObjectId id = ObjectId::Of(pending.call->id());
  for (uint32_t i = 1; i < pending.call->returns(); ++i) SetResult(pending, id.Plus(i), failure);
  SetResult(pending, pending.tail(), std::move(failure));
}

void CallTable::Remove(PendingCall& pending) {
  if (pending.call->has_actor()) objects_.Unpin(ObjectId::Of(pending.call->actor()));
  ForEachInput(*pending.call, [&](ObjectId input) { objects_.Unpin(input); });
  if (pending.call->has_parent()) {
    const auto siblings = child_counts_.find(ObjectId::Of(pending.call->parent()));
    if (--siblings->second == 0) child_counts_.erase(siblings);
  }
  CallList::Remove(pending);
  calls_.erase(pending.serial());
}

}  // namespace covey::worker
