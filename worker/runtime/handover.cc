#include "worker/runtime/handover.h"

#include <limits>

namespace covey::worker {

void Handover::Give(NodeId node, ObjectId id) {
  if (node == mail_.self()) return;
  std::vector<ObjectId>& draft = drafts_[node];
  if (!draft.empty() && draft.back() == id) return;
  objects_.Pin(id);
  objects_.Share(id);
  draft.push_back(id);
}

void Handover::Give(NodeId node, const internal::Value& value) {
  for (const internal::Id& id : value.contained()) Give(node, ObjectId::Of(id));
}

void Handover::OnSettle(NodeId node, uint64_t number) {
  debts_.push_back({objects_.holds_sent(), node, number});
}

void Handover::OnSettled(NodeId node, uint64_t number) {
  std::deque<Batch>& batches = unsettled_[node];
  for (; !batches.empty() && batches.front().number <= number; batches.pop_front()) {
    for (const ObjectId id : batches.front().ids) objects_.Unpin(id);
  }
}

void Handover::OnBarrier(uint64_t holds) { holds_confirmed_ = std::max(holds_confirmed_, holds); }

void Handover::OnPeerReset(NodeId node) {
  OnSettled(node, std::numeric_limits<uint64_t>::max());
  unsettled_.erase(node);
  for (const ObjectId id : drafts_[node]) objects_.Unpin(id);
  drafts_.erase(node);
  std::erase_if(debts_, [&](const Debt& debt) { return debt.node == node; });
}

void Handover::Resync() { holds_asked_ = holds_confirmed_; }

void Handover::Flush() {
  for (auto& [node, ids] : drafts_) {
    mail_.ToPeer(node).set_settle(++last_batch_);
    unsettled_[node].push_back({last_batch_, std::move(ids)});
  }
  drafts_.clear();
  for (; !debts_.empty() && debts_.front().holds <= holds_confirmed_; debts_.pop_front()) {
    mail_.ToPeer(debts_.front().node).set_settled(debts_.front().number);
  }
  if (!debts_.empty() && debts_.back().holds > holds_asked_) {
    holds_asked_ = objects_.holds_sent();
    mail_.ToHead().set_barrier(holds_asked_);
  }
}

}  // namespace covey::worker
