#pragma once

#include <vector>

#include "common/holder_sets.h"
#include "common/object_id.h"
#include "covey/internal/directory.pb.h"

namespace covey::head {

// The objects that have left their node: who holds them, their values if small, and where the
// copies are if not. It does no I/O. Not thread-safe: owned by the head's core.
//
// Workers can say all of it again, so nothing is stored but a small value whose last keeper is
// gone. A new directory is recovering: it frees nothing, and takes nothing for lost, until
// EndRecovery.
class ObjectDirectory {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    // A new item at the end of what the worker is sent.
    virtual internal::FromHead& Tell(NodeId node) = 0;

    // Null unless the node is in the cluster.
    virtual const internal::Peer* FindPeer(NodeId node) const = 0;

    // Stores the value for the next head, or with null takes it back.
    virtual void StoreObject(ObjectId id, const internal::Value* value) = 0;
  };

  explicit ObjectDirectory(Listener& listener) : listener_(listener) {}

  // What workers say: see ToHead. Whatever they say, nothing here crashes.
  void OnHold(NodeId node, ObjectId id);
  void OnRelease(NodeId node, ObjectId id);
  void OnKeep(NodeId node, const internal::ToHead::Keep& keep);
  void OnWatch(NodeId node, const internal::ToHead::Watch& watch);
  void OnFlushed(NodeId node, uint64_t number);

  // Call once FindPeer no longer finds it. Its copies go at once. Each of `others`, the nodes with
  // a session, is told, and its holds go when they have all flushed theirs or are lost too.
  void OnNodeLost(NodeId node, const std::string& why, const std::vector<NodeId>& others);

  // An actor holds its class, its arguments and its files for as long as it may start again.
  void HoldFor(ObjectId holder, const std::vector<ObjectId>& objects);
  void ReleaseFor(ObjectId holder);

  // An actor's or a placement group's id is an object that the head makes, so no worker is asked
  // to. From Adopt until Disown, the object stays and TakeUnheld tells of it. Make may be repeated.
  void Adopt(ObjectId id);
  void Make(ObjectId id, internal::Value value);
  void Disown(ObjectId id);
  bool IsHeld(ObjectId id) const;

  // The object's value, if the head has it. If not it is sent for, and TakeReady tells of it. The
  // object must be held.
  const internal::Value* Await(ObjectId id, uint32_t depth);

  // Since the last call: adopted objects that have lost their last holder, or had none when
  // recovery ended; and awaited objects that have got a value.
  std::vector<ObjectId> TakeUnheld();
  std::vector<ObjectId> TakeReady();

  // A value that the previous head stored.
  void Restore(ObjectId id, internal::Value value);

  // Every recorded node has synced or is lost.
  void EndRecovery();

  size_t size() const;

  void CheckInvariants() const;

 private:
  Listener& listener_;
};

}  // namespace covey::head
