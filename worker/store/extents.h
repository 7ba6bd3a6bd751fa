// Where in the file of shared memory each blob lies. No I/O. Not thread-safe.

#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

namespace covey::worker {

// Extents are whole pages, so that each can be given back to the system by itself.
inline constexpr uint64_t kPageBytes = 4096;

constexpr uint64_t RoundToPages(uint64_t bytes) {
  return bytes == 0 ? kPageBytes : (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
  bool operator==(const Extent&) const = default;
};

// A set of offsets, kept as the longest runs that they form.
class ExtentSet {
 public:
  // None of `extent` may be in the set.
  void Add(Extent extent);

  // Takes out whatever part of `extent` is in the set.
  void Remove(Extent extent);

  // The start of the shortest run that is long enough; the lowest, of several.
  std::optional<uint64_t> BestFit(uint64_t size) const;

  // The run with the highest offsets. The set must not be empty.
  Extent Last() const;

  uint64_t bytes() const { return bytes_; }

 private:
  void Insert(Extent run);
  void Erase(Extent run);

  absl::btree_map<uint64_t, uint64_t> size_at_;
  absl::btree_set<std::pair<uint64_t, uint64_t>> by_size_;
  uint64_t bytes_ = 0;
};

// Hands out extents, those that were used before first. Their pages are *warm*: they exist, and
// processes have them mapped, so filling them takes no page faults and is several times faster.
class ExtentAllocator {
 public:
  explicit ExtentAllocator(uint64_t file_size);

  // Sizes are whole pages. Fails if no free run is long enough.
  std::optional<uint64_t> Allocate(uint64_t size);
  void Free(Extent extent);

  // Warm pages to give back to the system: those that have lain free since the last call of
  // TakeStale, or all but `keep` bytes. They are not handed out again until OnGivenBack.
  void TakeStale(std::vector<Extent>& taken);
  void TakeSurplus(uint64_t keep, std::vector<Extent>& taken);
  void OnGivenBack(Extent extent) { free_.Add(extent); }

  uint64_t warm_bytes() const { return warm_.bytes(); }

 private:
  void Take(Extent extent);

  // Each is a part of the one before.
  ExtentSet free_;
  ExtentSet warm_;
  ExtentSet stale_;
};

}  // namespace covey::worker
