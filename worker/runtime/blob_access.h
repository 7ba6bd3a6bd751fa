#pragma once

#include <functional>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/status.h"
#include "worker/runtime/objects.h"
#include "worker/runtime/timers.h"

namespace covey::worker {

// Gives processes blobs to write and to read, and knows which each has pinned, so that its end
// frees exactly those. When a blob cannot be fetched it asks the head again, which may have it
// rebuilt.
class BlobAccess {
 public:
  // A ticket has begun to wait for its object, which may have to be made again, or with no object
  // has stopped waiting.
  using OnStall = std::function<void(ProcessId, uint64_t ticket, std::optional<ObjectId>)>;

  BlobAccess(Mail& mail, Objects& objects, Timers& timers, World& world, OnStall on_stall)
      : mail_(mail),
        objects_(objects),
        timers_(timers),
        world_(world),
        on_stall_(std::move(on_stall)) {}

  // As in Request. `number` is the request's.
  void Allocate(ProcessId process, uint64_t number, const internal::Blob& blob);
  void Open(ProcessId process, uint64_t number, ObjectId object);
  void Unpin(ProcessId process, BlobId blob);

  // Takes over the value's blob, if it has one, and names this node as its copy. An error if the
  // process did not allocate it.
  absl::Status Seal(ProcessId process, internal::Value& value);

  // Call only once the process can no longer touch the store.
  void OnProcessGone(ProcessId process);

  void OnNodeLost(NodeId node);

  void OnStored(uint64_t ticket, const absl::StatusOr<uint64_t>& offset);

  // The object that the ticket waited for has a value.
  void OnReady(uint64_t ticket);

  // Gives up on a ticket, if it still waits for its object.
  void Fail(uint64_t ticket, const internal::Failure& failure);

 private:
  struct Ticket {
    ProcessId process{};
    uint64_t number = 0;

    // Absent for an allocation. Pinned.
    std::optional<ObjectId> object;

    // What the store was asked for.
    internal::Value value;
    bool stalled = false;
    int failures = 0;
    Instant first_failure;
  };

  struct Pins {
    absl::flat_hash_map<BlobId, uint64_t> unsealed_sizes;
    absl::flat_hash_map<BlobId, uint32_t> read_counts;
  };

  void Stall(uint64_t id);
  void OnOpenFailed(uint64_t id, Ticket& ticket, const absl::Status& why);

  // Ends the ticket.
  internal::Reply& Answer(uint64_t id);

  Mail& mail_;
  Objects& objects_;
  Timers& timers_;
  World& world_;
  const OnStall on_stall_;
  absl::flat_hash_map<ProcessId, Pins> pins_;
  absl::flat_hash_map<uint64_t, Ticket> tickets_;
  uint64_t last_ticket_ = 0;

  // Values that are older than their loss still name them.
  absl::flat_hash_set<NodeId> lost_nodes_;
};

}  // namespace covey::worker
