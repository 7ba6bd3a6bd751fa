#pragma once

#include <cstdint>
#include <memory>

#include <absl/strings/string_view.h>
#include <absl/types/span.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/object_id.h"
#include "common/status.h"

namespace covey::worker {

// A worker's blobs: in one file of shared memory, which its processes map, or spilled to disk. A
// pinned blob stays where it is. Used on one loop, which it never blocks.
//
// Errors are for users: RESOURCE_EXHAUSTED if there is no room, even after spilling, with the
// figures; NOT_FOUND if no worker that was asked has the blob; UNAVAILABLE if one could not be
// reached.
class Store {
 public:
  // The way to other workers, and to the head's copies. Called on a fiber, which waits.
  class Source {
   public:
    virtual ~Source() = default;

    // Fills all of `into`, or fails within a bound.
    virtual absl::Status Pull(const internal::Peer& from, BlobId blob, absl::Span<char> into) = 0;
  };

  // Memory is taken as it is used, and given back a while after. Spilled blobs go in `folder`,
  // which is made when it is first needed and removed with the store. `source` must outlive this. A
  // call that finds the store full of pinned blobs waits for `patience`, since unpins are often on
  // their way.
  static absl::StatusOr<std::unique_ptr<Store>> Create(uint64_t capacity, fs::path folder,
                                                       Source& source,
                                                       Duration patience = std::chrono::seconds(5));

  // No fiber may be inside Allocate or Open: see Close.
  virtual ~Store() = default;

  // Its size never changes, and offsets are into it.
  virtual int fd() const = 0;

  // These two wait, and return the offset of the blob, pinned once more. Offsets are multiples
  // of 64. A new blob is neither spilled nor opened before Seal, and goes if it is unpinned first.
  virtual absl::StatusOr<uint64_t> Allocate(BlobId blob, uint64_t size) = 0;

  // From memory, from disk, or else from one of `blob.copies`. Callers of the same blob share the
  // work.
  virtual absl::StatusOr<uint64_t> Open(const internal::Blob& blob) = 0;

  // As Open, for another worker's sake: it never pulls, and does not undo a Drop.
  virtual absl::Status Lend(BlobId blob) = 0;

  // These never wait.
  virtual void Seal(BlobId blob) = 0;
  virtual void Unpin(BlobId blob) = 0;

  // The blob goes as soon as it is not pinned, unless it is opened first. Does nothing for one that
  // is not here.
  virtual void Drop(BlobId blob) = 0;

  // Of a pinned blob.
  absl::string_view Bytes(BlobId blob) const {
    const absl::Span<char> room = Room(blob);
    return {room.data(), room.size()};
  }

  // The same, to be written between Allocate and Seal.
  virtual absl::Span<char> Room(BlobId blob) const = 0;

  // Of its memory.
  virtual uint64_t capacity() const = 0;

  // Of all blobs, in memory or on disk.
  virtual uint64_t stored_bytes() const = 0;

  // Makes the calls that wait, and later ones, fail soon.
  virtual void Close() = 0;
};

}  // namespace covey::worker
