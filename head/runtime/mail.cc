#include "head/runtime/mail.h"

namespace covey::head {
namespace {

// So that a heartbeat's answer is never far behind on the link.
constexpr size_t kPayloadBytes = 1 << 20;

std::string Key(Rows::Kind kind, const std::string& id) { return static_cast<char>(kind) + id; }

}  // namespace

internal::FromHead& Mail::Tell(NodeId node) {
  if (cluster_.members().FindLive(node)) return *items_[node].add_items();
  undeliverable_.Clear();
  return undeliverable_;
}

const internal::Peer* Mail::FindPeer(NodeId node) const {
  const Node* found = cluster_.members().FindLive(node);
  if (!found) return nullptr;
  const auto [peer, is_new] = peers_.try_emplace(node);
  if (is_new) {
    peer->second.set_node(Raw(node));
    peer->second.set_address(found->record.info().address());
  }
  return &peer->second;
}

uint64_t Mail::SessionOf(NodeId node) const {
  const Node* found = cluster_.members().FindLive(node);
  return found ? found->stream.epoch() : 0;
}

void Mail::OnNodeLost(NodeId node) {
  items_.erase(node);
  peers_.erase(node);
}

void Mail::Flush() {
  for (auto& [node, all] : items_) {
    internal::FromHeadItems part;
    size_t bytes = 0;
    for (internal::FromHead& item : *all.mutable_items()) {
      bytes += item.ByteSizeLong();
      part.add_items()->Swap(&item);
      if (bytes < kPayloadBytes) continue;
      cluster_.Push(node, std::exchange(part, {}).SerializeAsString());
      bytes = 0;
    }
    if (!part.items().empty()) cluster_.Push(node, part.SerializeAsString());
  }
  items_.clear();
}

void Audience::Add(NodeId node, const Mail& mail) {
  if (sessions_.size() >= next_sweep_) {
    absl::erase_if(sessions_,
                   [&](const auto& entry) { return mail.SessionOf(entry.first) != entry.second; });
    next_sweep_ = 2 * sessions_.size();
  }
  sessions_[node] = mail.SessionOf(node);
}

void Audience::Tell(Mail& mail, absl::FunctionRef<void(internal::FromHead&)> write) const {
  for (const auto& [node, session] : sessions_) {
    if (mail.SessionOf(node) == session) write(mail.Tell(node));
  }
}

void Rows::Put(Kind kind, const std::string& id,
               absl::FunctionRef<void(internal::RuntimeRecord&)> write) {
  if (!keep_) return;
  internal::RuntimeRecord record;
  write(record);
  Put(kind, id, record);
}

void Rows::Put(Kind kind, const std::string& id, const internal::RuntimeRecord& record) {
  if (keep_) changed_[Key(kind, id)] = record.SerializeAsString();
}

void Rows::Erase(Kind kind, const std::string& id) {
  if (keep_) changed_[Key(kind, id)].clear();
}

void Rows::Flush(internal::StoreBatch& batch) {
  for (auto& [key, record] : changed_) {
    internal::RuntimeRow& row = *batch.add_rows();
    row.set_key(key);
    row.set_record(std::move(record));
  }
  changed_.clear();
  if (std::exchange(sync_, false)) batch.set_sync_rows(true);
}

internal::LeaseRecord ToRecord(LeaseId lease, const Allocation& allocation) {
  internal::LeaseRecord record;
  record.set_lease(Raw(lease));
  record.set_node(Raw(allocation.node));
  *record.mutable_grant() = allocation.ToGrant();
  record.set_bundle(Raw(allocation.bundle));
  return record;
}

Allocation ToAllocation(const internal::LeaseRecord& record) {
  Allocation allocation = Allocation::FromGrant(NodeId{record.node()}, record.grant());
  allocation.bundle = LeaseId{record.bundle()};
  return allocation;
}

}  // namespace covey::head
