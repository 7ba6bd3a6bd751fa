#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "common/id_tables.h"
#include "worker/runtime/mail.h"

namespace covey::worker {

// The objects that something on this node holds, or that it keeps for others.
//
// An object is local until Share, and until then the head hears nothing of it. After that the head
// is told when this node starts and stops holding it, and the node keeps what it made or copied
// until the head frees it.
class Objects {
 public:
  // What is to go on when an object gets a value: a call's serial, or a ticket for a blob.
  struct Waiter {
    enum class Kind { kProcess, kCall, kTicket };

    Kind kind;
    uint64_t number;
  };

  Objects(Mail& mail, World& world) : mail_(mail), world_(world) {}

  // Processes hold objects, and all else pins them. An object that is not here yet is taken to have
  // come from elsewhere. What is let go stays until Collect.
  void Hold(ProcessId process, ObjectId id);
  void Release(ProcessId process, ObjectId id);
  void ReleaseAll(ProcessId process);
  void Pin(ObjectId id);
  void Unpin(ObjectId id);

  // The object, new or lost, will be made by the call with this serial, or with 0 be set at once.
  void Expect(ObjectId id, uint64_t call);

  // The serial of the call that is making it, or 0.
  uint64_t MakerOf(ObjectId id) const;

  bool Has(ObjectId id) const { return entries_.contains(id); }

  // Null unless it is ready. Good until the object is set again or collected.
  const internal::Value* Find(ObjectId id) const;

  // It is ready, and is not being made or looked for again.
  bool IsSettled(ObjectId id) const;

  // Gives the object a value that was made by or for this node. A blob that names this node as a
  // copy is now this class's to drop. With a blob elsewhere, the object is shared.
  void Set(ObjectId id, internal::Value value);
  void Discard(const internal::Value& value);

  // Another worker or the head says what the object's value is. Ignored if this node knows better.
  void Learn(ObjectId id, const internal::Value& value);

  // The store has fetched the blob.
  void OnCopied(ObjectId id, BlobId blob);
  bool HasCopy(ObjectId id) const;

  // Sends a process the value once it is ready, if the process still holds it then.
  void Want(ProcessId process, ObjectId id);

  // TakeWoken gives the waiter once the object is next set, which for one that is ready means that
  // the head is asked where its copies are now.
  void Await(ObjectId id, Waiter waiter);
  std::vector<std::pair<ObjectId, Waiter>> TakeWoken() { return std::exchange(woken_, {}); }

  // A blocked process waits for it. False if that changes nothing: it is ready, or as deep a
  // process has said so. If it is made elsewhere, its maker is told.
  bool Urge(ObjectId id, uint32_t depth);

  // The id is about to leave this node. It must be held.
  void Share(ObjectId id);

  // Tells the head again that it is held, or kept.
  void HoldAgain(ObjectId id);
  void KeepAgain(ObjectId id);

  void OnFree(ObjectId id);

  // Lets go of what nothing holds, and returns the ids that the head was told of.
  std::vector<ObjectId> Collect();

  void Resync();

  // Call now and then.
  void Tidy();

  // Rises with each hold that the head is told of.
  uint64_t holds_sent() const { return holds_sent_; }

  // Of the small values that were made here, and the blobs that are here. Code does not count.
  uint64_t stored_bytes() const { return stored_bytes_; }

  size_t size() const { return entries_.size(); }

  void CheckInvariants() const;

 private:
  struct Entry {
    // Null until it is ready.
    std::unique_ptr<internal::Value> value;
    absl::InlinedVector<Waiter, 1> waiters;
    uint64_t maker = 0;
    uint32_t pins = 0;
    uint32_t depth = 0;
    bool made_here = false;
    bool has_copy = false;
    bool shared = false;

    // What the head has been told, and has not been told otherwise since.
    bool held_at_head = false;
    bool kept = false;
    bool watched = false;

    bool IsSettled() const { return value && maker == 0 && !watched; }
    uint64_t StoredBytes() const;

    // Empty until it is ready.
    const internal::Value& Value() const {
      return value ? *value : internal::Value::default_instance();
    }
  };

  Entry& Acquire(ObjectId id);
  bool Holds(ProcessId process, ObjectId id) const;
  bool NamesSelf(const internal::Blob& blob) const;
  void Assign(ObjectId id, Entry& entry, internal::Value value, bool has_copy);
  void Wake(ObjectId id, Entry& entry);
  void Clear(Entry& entry);
  void SendValue(ProcessId process, ObjectId id, const Entry& entry);
  void SendHold(ObjectId id, Entry& entry);
  void SendWatch(ObjectId id, Entry& entry);

  // Tells the head of the object's value, and shares all that it contains.
  void Publish(ObjectId id);

  Mail& mail_;
  World& world_;
  StableIdMap<ObjectId, Entry> entries_;

  // Sets, so that saying a thing twice changes nothing. Each hold counts as a pin.
  absl::flat_hash_map<ProcessId, IdSet> held_;
  std::vector<ObjectId> let_go_;
  std::vector<std::pair<ObjectId, Waiter>> woken_;
  uint64_t holds_sent_ = 0;
  uint64_t stored_bytes_ = 0;
};

template <typename Visit>
void ForEachAttachment(const internal::Environment& environment, Visit visit) {
  for (const auto& file : environment.attachments()) visit(ObjectId::Of(file.object()));
}

// Roughly its size in a message.
inline size_t BytesOf(const internal::Value& value) {
  return value.data().size() + 32 * value.contained_size() + (value.has_blob() ? 128 : 0) +
         (value.has_failure() ? value.failure().message().size() : 0);
}

}  // namespace covey::worker
