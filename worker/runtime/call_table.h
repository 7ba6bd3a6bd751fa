#pragma once

#include <memory>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>
#include <boost/intrusive/list.hpp>

#include "common/clock.h"
#include "common/sparse.h"
#include "worker/runtime/foldable.h"
#include "worker/runtime/handover.h"
#include "worker/runtime/objects.h"

namespace covey::worker {

// Tasks of one kind, at one depth, share leases.
struct TaskKind {
  // Its depth does not count.
  internal::Origin origin;
  internal::Profile profile;
};

struct CallProgress {
  // Of a stream: the object that its next item goes in; how many items it has, and how many of them
  // this run has still to repeat.
  ObjectId tail;
  uint64_t items = 0;
  uint64_t repeats = 0;

  // Of a request. It has not waited in turn if it was sent ahead of older ones.
  Instant arrived;
  Duration waited_in_turn{};
  Instant deadline = kNever;
};

class CallList;

// A call that a process or an HTTP client of this worker has made, and that has no result yet.
struct PendingCall : boost::intrusive::list_base_hook<> {
  explicit PendingCall(internal::Call made);

  // Its `max_retries` counts down. A task's is folded while it is far back in its queue.
  [[no_unique_address]] Foldable<internal::Call> call;
  bool cancelled = false;
  ProcessId caller{};

  // As in Origin.
  uint64_t owner = 0;

  // Null unless it is a task.
  std::shared_ptr<const TaskKind> kind;
  uint32_t depth = 0;

  // Dependencies that are not ready.
  uint32_t missing = 0;

  // Where it is, if it has been sent.
  LeaseId lease{};
  NodeId host{};

  // Null unless it is a stream or a request to a deployment.
  std::unique_ptr<CallProgress> progress;

  CallList* list = nullptr;

  uint64_t serial() const { return serial_; }

  // The object that it sets next.
  ObjectId tail() const { return progress ? progress->tail : ObjectId::Of(call->id()); }

  bool IsRequest() const { return !kind && !call->deployment().empty(); }
  bool IsToActor() const { return !kind && call->has_actor(); }

  // It is a request, and the router has it.
  bool IsRouted() const { return IsRequest() && list != nullptr; }

  // Whether it may run again. If so, that uses a retry.
  bool TakeRetry();

 private:
  uint64_t serial_;
};

// There may be millions. With its key in a table, it fills one of the allocator's sizes.
static_assert(sizeof(PendingCall) <= 120);

// Calls in order. A call is in at most one list, and leaves it when it joins another or ends.
class CallList {
 public:
  bool empty() const { return calls_.empty(); }
  size_t size() const { return calls_.size(); }
  PendingCall& front() { return calls_.front(); }
  const PendingCall& front() const { return calls_.front(); }
  PendingCall& back() { return calls_.back(); }

  void PushBack(PendingCall& call) { calls_.push_back(Enlist(call)); }
  void PushFront(PendingCall& call) { calls_.push_front(Enlist(call)); }

  // For a list that is in the order of serials, as one process's calls are.
  void Insert(PendingCall& call);

  static void Remove(PendingCall& call);

 private:
  PendingCall& Enlist(PendingCall& call);

  boost::intrusive::list<PendingCall> calls_;
};

// The pending calls, by the serial of their id. Each pins all that it refers to. Where and when one
// is sent is for others to decide; lists of calls must be destroyed before this.
class CallTable {
 public:
  CallTable(Mail& mail, Objects& objects, Handover& handover)
      : mail_(mail), objects_(objects), handover_(handover) {}

  // Its id must be new. It awaits the dependencies that are missing.
  PendingCall& Add(internal::Call&& call);

  PendingCall* Find(uint64_t serial);
  const PendingCall* Find(uint64_t serial) const;
  bool empty() const { return calls_.empty(); }

  // Call now and then.
  void Tidy() { ShrinkIfSparse(calls_); }

  bool HasChildren(ObjectId parent) const { return child_counts_.contains(parent); }

  // The serials of the calls that pass the test, in order.
  std::vector<uint64_t> Select(absl::FunctionRef<bool(const PendingCall&)> test) const;

  // Call once none is missing. The value of the first dependency that has failed, if any has.
  const internal::Value* FindFailedDependency(const PendingCall& pending) const;

  void Send(PendingCall& pending, LeaseId lease, NodeId host);
  void SendCancel(const PendingCall& pending, internal::Cancel cancel);

  // It was sent, and is to be sent again.
  static void TakeBack(PendingCall& pending);

  // `spare` is two serials that are not in use.
  void AddItem(PendingCall& pending, internal::Value item, uint64_t spare);

  // Both end the call.
  void Finish(PendingCall& pending, internal::Finish& finish);
  void Fail(PendingCall& pending, internal::Value failure);

  // The two halves of Fail. Between them, whatever comes of the call is discarded.
  void FailResults(PendingCall& pending, internal::Value failure);
  void Remove(PendingCall& pending);

 private:
  void SetResult(const PendingCall& pending, ObjectId id, internal::Value value);

  Mail& mail_;
  Objects& objects_;
  Handover& handover_;
  StableIdMap<uint64_t, PendingCall> calls_;
  absl::flat_hash_map<ObjectId, size_t> child_counts_;
};

// The objects that the process which runs a call may ask for: its inputs, but of a dependency whose
// value came with the call only what that contains.
template <typename Visit>
void ForEachReference(const internal::Call& call, Visit visit) {
  if (call.has_code()) visit(ObjectId::Of(call.code()));
  for (const internal::Id& id : call.contained()) visit(ObjectId::Of(id));
  for (const internal::Call::Dependency& dependency : call.dependencies()) {
    if (!dependency.has_value() || dependency.value().has_blob()) {
      visit(ObjectId::Of(dependency.id()));
    } else {
      for (const internal::Id& id : dependency.value().contained()) visit(ObjectId::Of(id));
    }
  }
}

// What a call that was cancelled fails with.
internal::Value Cancellation(const std::string& name);

// Roughly its size in a message.
size_t BytesOf(const internal::Call& call);

}  // namespace covey::worker
