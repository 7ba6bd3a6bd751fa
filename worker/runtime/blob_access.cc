#include "worker/runtime/blob_access.h"

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {
namespace {

using internal::Failure;

// Longer than the head takes to notice that a node is lost.
constexpr Duration kLongestFailure = std::chrono::seconds(30);
constexpr Duration kRetryDelay = std::chrono::milliseconds(200);

}  // namespace

void BlobAccess::Allocate(ProcessId process, uint64_t number, const internal::Blob& blob) {
  pins_.try_emplace(process);
  Ticket& ticket = tickets_[++last_ticket_] = {process, number};
  *ticket.value.mutable_blob() = blob;
  world_.Allocate(last_ticket_, BlobId::Of(blob.id()), blob.size());
}

void BlobAccess::Open(ProcessId process, uint64_t number, ObjectId object) {
  pins_.try_emplace(process);
  tickets_[++last_ticket_] = {process, number, object};
  objects_.Pin(object);
  objects_.IsSettled(object) ? OnReady(last_ticket_) : Stall(last_ticket_);
}

void BlobAccess::Stall(uint64_t id) {
  Ticket& ticket = tickets_.at(id);
  ticket.stalled = true;
  objects_.Await(*ticket.object, {Objects::Waiter::Kind::kTicket, id});
  on_stall_(ticket.process, id, ticket.object);
}

void BlobAccess::Fail(uint64_t ticket, const Failure& failure) {
  const auto found = tickets_.find(ticket);
  if (found == tickets_.end() || !found->second.stalled) return;
  on_stall_(found->second.process, ticket, std::nullopt);
  *Answer(ticket).mutable_value()->mutable_failure() = failure;
}

void BlobAccess::OnReady(uint64_t ticket) {
  if (!tickets_.contains(ticket)) return;
  Ticket& open = tickets_.at(ticket);
  if (std::exchange(open.stalled, false)) on_stall_(open.process, ticket, std::nullopt);
  const internal::Value& value = *objects_.Find(*open.object);
  if (!value.has_blob() || !pins_.contains(open.process)) {
    *Answer(ticket).mutable_value() = value;
    return;
  }
  if (BlobId::Of(value.blob().id()) != BlobId::Of(open.value.blob().id())) open.failures = 0;
  open.value = value;
  internal::Blob blob = value.blob();
  blob.clear_copies();
  for (const internal::Peer& copy : value.blob().copies()) {
    // After a failure the copies are the head's, which knows of a node that has returned.
    if (open.failures > 0 || !lost_nodes_.contains(NodeId{copy.node()})) *blob.add_copies() = copy;
  }
  world_.Open(ticket, blob);
}

void BlobAccess::OnNodeLost(NodeId node) {
  lost_nodes_.insert(node);
  timers_.After(std::chrono::hours(1), [this, node] { lost_nodes_.erase(node); });
}

void BlobAccess::OnStored(uint64_t ticket, const absl::StatusOr<uint64_t>& offset) {
  Ticket& done = tickets_.at(ticket);
  if (!offset.ok()) return OnOpenFailed(ticket, done, offset.status());
  const BlobId blob = BlobId::Of(done.value.blob().id());
  if (done.object) objects_.OnCopied(*done.object, blob);
  if (const auto pins = pins_.find(done.process); pins == pins_.end()) {
    world_.Unpin(blob);
    if (!done.object) world_.Drop(blob);
  } else if (done.object) {
    ++pins->second.read_counts[blob];
  } else {
    pins->second.unsealed_sizes[blob] = done.value.blob().size();
  }
  std::optional<internal::Value> opened;
  if (done.object) opened = std::move(done.value);
  internal::Reply& reply = Answer(ticket);
  reply.set_offset(*offset);
  if (opened) *reply.mutable_value() = *std::move(opened);
}

void BlobAccess::OnOpenFailed(uint64_t id, Ticket& ticket, const absl::Status& why) {
  if (!ticket.object || absl::IsResourceExhausted(why)) {
    *Answer(id).mutable_failure() = FailedValue(Failure::STORE_FULL, why.message()).failure();
    return;
  }
  const ObjectId object = *ticket.object;
  if (ticket.failures++ == 0) ticket.first_failure = timers_.now();
  // With its own copy unreadable and no other, waiting is of no use.
  const bool hopeless = objects_.HasCopy(object) && absl::IsNotFound(why);
  if (hopeless || timers_.now() - ticket.first_failure > kLongestFailure) {
    const std::string size = FormatBytes(ticket.value.blob().size());
    *Answer(id).mutable_value() = FailedValue(
        Failure::OBJECT_LOST,
        absl::StrCat("object ", object.Hex(), " (", size, ") cannot be read: ", why.message()));
    return;
  }
  timers_.After(ticket.failures == 1 ? Duration() : kRetryDelay, [this, id, object] {
    const internal::Value& value = *objects_.Find(object);
    const bool replaced =
        BlobId::Of(value.blob().id()) != BlobId::Of(tickets_.at(id).value.blob().id());
    replaced || objects_.HasCopy(object) ? OnReady(id) : Stall(id);
  });
}

internal::Reply& BlobAccess::Answer(uint64_t id) {
  const Ticket ticket = std::move(tickets_.extract(id).mapped());
  if (ticket.object) objects_.Unpin(*ticket.object);
  const internal::Value* value = ticket.object ? objects_.Find(*ticket.object) : nullptr;
  internal::Reply& reply =
      *mail_.ToProcess(ticket.process, value ? BytesOf(*value) : 0).add_replies();
  reply.set_number(ticket.number);
  return reply;
}

void BlobAccess::Unpin(ProcessId process, BlobId blob) {
  Pins& pins = pins_[process];
  if (pins.unsealed_sizes.erase(blob) > 0) {
    world_.Unpin(blob);
    world_.Drop(blob);
  } else if (const auto count = pins.read_counts.find(blob); count != pins.read_counts.end()) {
    if (--count->second == 0) pins.read_counts.erase(count);
    world_.Unpin(blob);
  }
}

absl::Status BlobAccess::Seal(ProcessId process, internal::Value& value) {
  if (!value.has_blob()) return absl::OkStatus();
  const BlobId blob = BlobId::Of(value.blob().id());
  auto& sizes = pins_[process].unsealed_sizes;
  const auto size = sizes.find(blob);
  if (size == sizes.end() || size->second != value.blob().size() || value.has_failure()) {
    return absl::DataLossError("a value names a blob that is not its own");
  }
  sizes.erase(size);
  world_.Seal(blob);
  world_.Unpin(blob);
  value.mutable_blob()->clear_copies();
  *value.mutable_blob()->add_copies() = mail_.self_peer();
  return absl::OkStatus();
}

void BlobAccess::OnProcessGone(ProcessId process) {
  const auto pins = pins_.extract(process);
  if (!pins) return;
  for (const auto& [blob, size] : pins.mapped().unsealed_sizes) {
    world_.Unpin(blob);
    world_.Drop(blob);
  }
  for (const auto& [blob, count] : pins.mapped().read_counts) {
    for (uint32_t i = 0; i < count; ++i) world_.Unpin(blob);
  }
}

}  // namespace covey::worker
