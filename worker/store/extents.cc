#include "worker/store/extents.h"

#include <algorithm>

namespace covey::worker {

void ExtentSet::Add(Extent extent) {
  if (const auto after = size_at_.find(extent.end()); after != size_at_.end()) {
    extent.size += after->second;
    Erase({after->first, after->second});
  }
  if (auto before = size_at_.lower_bound(extent.offset); before != size_at_.begin()) {
    --before;
    if (const Extent run = {before->first, before->second}; run.end() == extent.offset) {
      extent = {run.offset, run.size + extent.size};
      Erase(run);
    }
  }
  Insert(extent);
}

void ExtentSet::Remove(Extent extent) {
  while (true) {
    auto last = size_at_.lower_bound(extent.end());
    if (last == size_at_.begin()) return;
    --last;
    const Extent run = {last->first, last->second};
    if (run.end() <= extent.offset) return;
    Erase(run);
    if (run.offset < extent.offset) Insert({run.offset, extent.offset - run.offset});
    if (run.end() > extent.end()) Insert({extent.end(), run.end() - extent.end()});
  }
}

std::optional<uint64_t> ExtentSet::BestFit(uint64_t size) const {
  const auto found = by_size_.lower_bound({size, 0});
  return found == by_size_.end() ? std::nullopt : std::optional(found->second);
}

Extent ExtentSet::Last() const { return {size_at_.rbegin()->first, size_at_.rbegin()->second}; }

void ExtentSet::Insert(Extent run) {
  size_at_.emplace(run.offset, run.size);
  by_size_.emplace(run.size, run.offset);
  bytes_ += run.size;
}

void ExtentSet::Erase(Extent run) {
  size_at_.erase(run.offset);
  by_size_.erase({run.size, run.offset});
  bytes_ -= run.size;
}

ExtentAllocator::ExtentAllocator(uint64_t file_size) { free_.Add({0, file_size}); }

std::optional<uint64_t> ExtentAllocator::Allocate(uint64_t size) {
  std::optional<uint64_t> offset = warm_.BestFit(size);
  if (!offset) offset = free_.BestFit(size);
  if (offset) Take({*offset, size});
  return offset;
}

void ExtentAllocator::Free(Extent extent) {
  free_.Add(extent);
  warm_.Add(extent);
}

void ExtentAllocator::TakeStale(std::vector<Extent>& taken) {
  while (stale_.bytes() > 0) Take(taken.emplace_back(stale_.Last()));
  stale_ = warm_;
}

void ExtentAllocator::TakeSurplus(uint64_t keep, std::vector<Extent>& taken) {
  while (warm_.bytes() > keep) {
    const Extent run = warm_.Last();
    const uint64_t size = std::min(run.size, warm_.bytes() - keep);
    Take(taken.emplace_back(Extent{run.end() - size, size}));
  }
}

void ExtentAllocator::Take(Extent extent) {
  free_.Remove(extent);
  warm_.Remove(extent);
  stale_.Remove(extent);
}

}  // namespace covey::worker
