// For tests that use a worker's store.

#pragma once

#include <string>
#include <vector>

#include "common/loop.h"
#include "worker/store/store.h"

namespace covey::worker {

inline constexpr uint64_t kMiB = 1 << 20;

inline BlobId Id(uint64_t serial) { return {NodeId{1}, serial}; }

// Bytes that differ from blob to blob, and that no shift by a page or a chunk leaves the same.
inline std::string Pattern(uint64_t serial, uint64_t size) {
  std::string bytes;
  for (uint64_t i = 0; i < 251; ++i) bytes.push_back(static_cast<char>(i + serial));
  while (bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  return bytes;
}

inline internal::Blob BlobOf(uint64_t serial, uint64_t size,
                             const std::vector<internal::Peer>& copies = {}) {
  internal::Blob blob;
  Id(serial).WriteTo(blob.mutable_id());
  blob.set_size(size);
  blob.mutable_copies()->Add(copies.begin(), copies.end());
  return blob;
}

// Stores that blob's pattern, and leaves it unpinned.
inline absl::Status Put(Store& store, uint64_t serial, uint64_t size) {
  COVEY_RETURN_IF_ERROR(store.Allocate(Id(serial), size).status());
  Pattern(serial, size).copy(const_cast<char*>(store.Bytes(Id(serial)).data()), size);
  store.Seal(Id(serial));
  store.Unpin(Id(serial));
  return absl::OkStatus();
}

// Opens the blob, checks its pattern, and unpins it.
inline absl::Status Read(Store& store, const internal::Blob& blob) {
  const BlobId id = BlobId::Of(blob.id());
  COVEY_RETURN_IF_ERROR(store.Open(blob).status());
  const bool right = store.Bytes(id) == Pattern(id.serial, blob.size());
  store.Unpin(id);
  return right ? absl::OkStatus() : absl::DataLossError("wrong bytes");
}

// Runs the loop until `condition` holds. False if a minute passes first.
template <typename Predicate>
[[nodiscard]] bool Eventually(Predicate condition) {
  const Instant deadline = Clock::now() + std::chrono::minutes(1);
  while (!condition() && Clock::now() < deadline) {
    Event().Wait(Clock::now() + std::chrono::milliseconds(1));
  }
  return condition();
}

}  // namespace covey::worker
