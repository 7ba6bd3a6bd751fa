#pragma once

#include <deque>
#include <map>
#include <vector>

#include "worker/runtime/mail.h"
#include "worker/runtime/objects.h"

namespace covey::worker {

// Keeps a reference alive while it passes from one worker to another, with no call waiting for the
// head: the sender holds it until the receiver has heard that the head knows of its own hold.
class Handover {
 public:
  Handover(Mail& mail, Objects& objects) : mail_(mail), objects_(objects) {}

  // An item for that worker names the object, or the objects that the value contains.
  void Give(NodeId node, ObjectId id);
  void Give(NodeId node, const internal::Value& value);

  // See PeerItem.settle, and ToHead.barrier.
  void OnSettle(NodeId node, uint64_t number);
  void OnSettled(NodeId node, uint64_t number);
  void OnBarrier(uint64_t holds);

  void OnPeerReset(NodeId node);
  void Resync();
  void Flush();

 private:
  struct Batch {
    uint64_t number;
    std::vector<ObjectId> ids;
  };

  // An answer that is due once the head has confirmed this many holds.
  struct Debt {
    uint64_t holds;
    NodeId node;
    uint64_t number;
  };

  Mail& mail_;
  Objects& objects_;
  std::map<NodeId, std::vector<ObjectId>> drafts_;
  std::map<NodeId, std::deque<Batch>> unsettled_;
  uint64_t last_batch_ = 0;

  std::deque<Debt> debts_;
  uint64_t holds_asked_ = 0;
  uint64_t holds_confirmed_ = 0;
};

}  // namespace covey::worker
