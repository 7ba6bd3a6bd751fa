#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "common/object_id.h"
#include "covey/internal/directory.pb.h"
#include "head/objects/holder_sets.h"

namespace covey::head {

// The objects that have left their node: who holds them, their values if small, and where the
// copies are if not. It does no I/O. Not thread-safe: owned by the head's core.
//
// Workers can say all of it again, so nothing is stored but what is preserved, and a small value
// whose last keeper is gone. A new directory is recovering: it frees nothing, and takes nothing for
// lost, until EndRecovery.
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
  void OnNotUploaded(NodeId node, const internal::ToHead::NotUploaded& news);

  // Call once FindPeer no longer finds it. Its copies go at once. Each of `others`, the nodes with
  // a session, is told, and its holds go when they have all flushed theirs or are lost too.
  // Until then, so does what others release: call this before ending the node's actors.
  void OnNodeLost(NodeId node, const std::string& why, const std::vector<NodeId>& others);

  // An actor holds its class, its arguments and its files for as long as it may start again.
  void HoldFor(ObjectId holder, const std::vector<ObjectId>& objects);
  void ReleaseFor(ObjectId holder);

  // After HoldFor, and until ReleaseFor, the head stores the objects and all that they contain,
  // each as soon as it has a value, so that they outlast every worker. A worker uploads those that
  // are blobs.
  void Preserve(ObjectId holder, const std::vector<ObjectId>& objects);

  // Of preserved objects: false while an upload is under way, and the cause if one has failed. The
  // next Preserve tries that again.
  absl::StatusOr<bool> IsSaved(std::vector<ObjectId> objects) const;

  // The head's files, one for each stored blob. Call OnUploaded once a file is synced, and remove a
  // spare one once the removal of its record is.
  std::optional<uint64_t> SizeIfWanted(ObjectId id, BlobId blob) const;
  void OnUploaded(ObjectId id, BlobId blob);
  bool HasFile(BlobId blob) const { return files_.contains(blob); }
  std::vector<BlobId> TakeSpareFiles() { return std::exchange(spare_files_, {}); }
  void ForgetFilesBut(const std::set<BlobId>& found);

  // An actor's or a placement group's id is an object that the head makes, so no worker is asked
  // to. From Adopt until Disown, the object stays and TakeUnheld tells of it. Make may be repeated:
  // the first value stands.
  void Adopt(ObjectId id);
  void Make(ObjectId id, internal::Value value);
  void Disown(ObjectId id);

  // While recovering, anything may be.
  bool IsHeld(ObjectId id) const { return recovering() || holders_.IsHeld(id); }

  // The object's value, if the head has it. If not it is sent for, and TakeReady tells of it. The
  // object must be held. The pointer is good until the next change.
  const internal::Value* Await(ObjectId id, uint32_t depth);

  // Since the last call: adopted objects that have lost their last holder, or had none when
  // recovery ended; and awaited objects that have got a value.
  std::vector<ObjectId> TakeUnheld();
  std::vector<ObjectId> TakeReady();

  // A value that the previous head stored.
  void Restore(ObjectId id, internal::Value value);

  // Every recorded node has synced or is lost. What a lost one held was never said, so recovery
  // lasts until the others have flushed.
  void EndRecovery();

  // Whether the node is making an object, or has one of which no node that `stays` has a copy.
  bool DependsOn(NodeId node, absl::FunctionRef<bool(NodeId)> stays) const;

  size_t size() const { return records_.size(); }

  void CheckInvariants() const;

 private:
  using Ids = absl::flat_hash_set<ObjectId>;
  using Nodes = absl::InlinedVector<NodeId, 2>;

  struct Holder {
    enum class Kind { kNode, kValue, kActor };

    Kind kind;

    // For a node, the serial tells its stays in the cluster apart.
    ObjectId id;

    bool operator==(const Holder&) const = default;

    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Holder& holder) {
      return Hash::combine(std::move(hash), holder.kind, holder.id);
    }
  };

  // There is one for as long as the object is held, watched or adopted.
  struct Record {
    // A blob's `copies` are all keepers. If it is `stored`, the head has one too.
    std::unique_ptr<internal::Value> value;
    Nodes keepers;

    // Those that only another worker has named so far. Their own hold and keep may be on the way,
    // and a `free` that crossed those would drop a copy that the head then counts on.
    Nodes hearsay;

    // Who waits for the value, and how deep the deepest of them is.
    Nodes watchers;
    bool awaited = false;
    uint32_t depth = 0;

    // The depth in the `make` that is not answered yet.
    std::optional<uint32_t> asked;

    bool adopted = false;
    bool stored = false;

    // It has had a holder since TakeUnheld was last given it.
    bool was_held = false;

    bool IsReady() const {
      return value && (stored || !value->has_blob() || !value->blob().copies().empty());
    }
  };

  // One stay of a node in the cluster, and the records that name it.
  struct Member {
    Holder holder;
    Ids kept;
    Ids watched;
    Ids asked;
  };

  // Holds that outlast their node, since references that it sent may still be on their way.
  struct Loss {
    std::vector<Holder> holders;
    absl::flat_hash_set<NodeId> unflushed;
  };

  // Of a preserved blob that is not stored, from a node that has a copy.
  struct Upload {
    NodeId from;
    absl::Status outcome;
  };

  enum class Phase { kSyncing, kFlushing, kRecovered };

  bool recovering() const { return phase_ != Phase::kRecovered; }
  Member& MemberOf(NodeId node);

  void Hold(const Holder& holder, ObjectId id);
  void HoldUntilFlushed(ObjectId id);
  void HoldContents(ObjectId id, const internal::Value& value);
  void AddKeeper(NodeId node, ObjectId id, Record& record);
  void TakeValue(NodeId sender, ObjectId id, Record& record, const internal::Value& value);

  // Takes the object's next step: answers who waits for it, sends for it, or fails it.
  void Advance(ObjectId id, Record& record);
  void SendFor(ObjectId id, Record& record);
  void Answer(ObjectId id, Record& record);
  void StopAsking(ObjectId id, Record& record);
  void Fail(ObjectId id, Record& record) const;

  // Stores preserved objects that are ready, or orders their uploads, and preserves their contents.
  void Save(std::vector<ObjectId> ids);
  void OrderUpload(ObjectId id, const internal::Blob& blob);
  void StopPreserving(ObjectId holder);
  void DropSpareFile(ObjectId id, Record& record);
  void Store(ObjectId id, Record& record);
  void Unstore(ObjectId id, Record& record);

  // Frees those of `ids` that are of no more use, and whatever only they contained.
  void Collect(std::vector<ObjectId> ids);
  void Free(ObjectId id, Record& record);

  // Takes the node out of every record, and returns the objects concerned.
  std::vector<ObjectId> Remove(NodeId node, const Member& member);
  void RememberWhy(NodeId node, const std::string& why);
  bool HasNotHeardOfLoss(NodeId sender, NodeId lost) const;
  void EndFlushedLosses();
  void Recover();

  Listener& listener_;
  Phase phase_ = Phase::kSyncing;
  absl::flat_hash_map<ObjectId, Record> records_;
  HolderSets<Holder> holders_;

  // Some of `holders_`.
  HolderSets<Holder> preservers_;
  std::map<ObjectId, Upload> uploads_;
  std::map<BlobId, ObjectId> files_;
  std::vector<BlobId> spare_files_;

  absl::flat_hash_map<NodeId, Member> members_;
  uint64_t last_stay_ = 0;

  // By NodeLost.number.
  std::map<uint64_t, Loss> losses_;
  uint64_t last_loss_ = 0;

  // For the latest nodes to be lost, and their order.
  absl::flat_hash_map<NodeId, std::string> why_lost_;
  std::deque<NodeId> lost_order_;

  std::vector<ObjectId> unheld_;
  std::vector<ObjectId> ready_;
};

}  // namespace covey::head
