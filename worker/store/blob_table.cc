#include "worker/store/blob_table.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::worker {
namespace {

constexpr int kMostSpillsAtOnce = 4;

}  // namespace

const BlobTable::Blob* BlobTable::Find(BlobId id) const {
  const auto found = blobs_.find(id);
  return found == blobs_.end() ? nullptr : &found->second;
}

BlobTable::Blob& BlobTable::At(BlobId id) {
  const auto found = blobs_.find(id);
  COVEY_CHECK(found != blobs_.end());
  return found->second;
}

absl::Status BlobTable::Add(BlobId id, uint64_t size) {
  if (size > options_.capacity) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a value of ", FormatBytes(size), " is larger than the whole object store, which has ",
        FormatBytes(options_.capacity), "; raise object_store_memory, or split the value"));
  }
  COVEY_CHECK(blobs_.emplace(id, Blob{.size = size, .pins = 1}).second);
  stored_bytes_ += size;
  return absl::OkStatus();
}

void BlobTable::Pin(BlobId id) {
  ++At(id).pins;
  Review(id);
}

void BlobTable::Unpin(BlobId id) {
  COVEY_CHECK(At(id).pins-- > 0);
  Review(id);
}

void BlobTable::SetDropped(BlobId id, bool dropped) {
  At(id).dropped = dropped;
  Review(id);
}

void BlobTable::RequestRoom(BlobId id, Instant now) { queue_.push_back({id, now}); }

void BlobTable::Seal(BlobId id) {
  Blob& blob = At(id);
  COVEY_CHECK(blob.offset.has_value());
  blob.sealed = true;
}

void BlobTable::ReleaseRoom(BlobId id) { FreeRoom(At(id)); }

void BlobTable::ForgetFile(BlobId id) {
  dead_files_.push_back(*std::exchange(At(id).file, std::nullopt));
}

void BlobTable::OnSpilled(const Spill& spill, const absl::Status& status, Instant now) {
  Blob& blob = At(spill.blob);
  blob.spilling = false;
  --spills_;
  spilling_bytes_ -= RoundToPages(blob.size);
  if (status.ok()) {
    blob.file = spill.file;
    if (blob.pins == 0) FreeRoom(blob);
    last_progress_ = now;
  } else if (!queue_.empty()) {
    disk_error_ = status;
  }
  Review(spill.blob);
}

void BlobTable::Review(BlobId id) {
  Blob& blob = At(id);
  const bool unused = blob.pins == 0 && !blob.spilling;
  const bool goes = unused && (blob.dropped || (!blob.sealed && !blob.file));
  const bool idle = unused && !goes && blob.sealed;
  if (idle && blob.idle_since == 0) {
    blob.idle_since = ++uses_;
    idle_.emplace(blob.idle_since, id);
    idle_bytes_ += RoundToPages(blob.size);
  } else if (!idle && blob.idle_since != 0) {
    idle_.erase(std::exchange(blob.idle_since, 0));
    idle_bytes_ -= RoundToPages(blob.size);
  }
  if (!goes) return;
  if (blob.offset) FreeRoom(blob);
  if (blob.file) dead_files_.push_back(*blob.file);
  stored_bytes_ -= blob.size;
  blobs_.erase(id);
}

void BlobTable::FreeRoom(Blob& blob) {
  const Extent room = {*std::exchange(blob.offset, std::nullopt), RoundToPages(blob.size)};
  blob.sealed = false;
  extents_.Free(room);
  used_bytes_ -= room.size;
}

BlobTable::Steps BlobTable::Plan(Instant now) {
  Steps steps;
  bool refused = false;
  for (; !queue_.empty(); queue_.pop_front()) {
    const Request& request = queue_.front();
    const uint64_t size = At(request.blob).size;
    if (const std::optional<uint64_t> offset = MakeRoom(RoundToPages(size), steps.spills)) {
      At(request.blob).offset = offset;
      steps.answers.push_back({request.blob, *offset});
      // A request that was only held up by a refused one is no sign that room is coming.
      if (!refused) last_progress_ = now;
    } else if (now >= Deadline(request)) {
      steps.answers.push_back({request.blob, Refusal(size)});
      refused = true;
    } else {
      break;
    }
    disk_error_ = absl::OkStatus();
  }
  return steps;
}

std::optional<uint64_t> BlobTable::MakeRoom(uint64_t size, std::vector<Spill>& spills) {
  const uint64_t most_used = options_.capacity - size;
  while (true) {
    if (used_bytes_ <= most_used) {
      if (const std::optional<uint64_t> offset = extents_.Allocate(size)) {
        used_bytes_ += size;
        return offset;
      }
    }
    const uint64_t staying = used_bytes_ - spilling_bytes_;
    const bool enough_is_leaving = spills_ > 0 && staying <= most_used;
    const bool too_much_is_pinned = staying - idle_bytes_ > most_used;
    if (enough_is_leaving || too_much_is_pinned || !EvictOne(spills)) return std::nullopt;
  }
}

bool BlobTable::EvictOne(std::vector<Spill>& spills) {
  const auto victim = std::ranges::find_if(
      idle_, [&](const auto& entry) { return disk_error_.ok() || At(entry.second).file; });
  if (victim == idle_.end()) return false;
  const BlobId id = victim->second;
  Blob& blob = At(id);
  if (blob.file) {
    FreeRoom(blob);
  } else {
    if (spills_ == kMostSpillsAtOnce) return false;
    blob.spilling = true;
    ++spills_;
    spilling_bytes_ += RoundToPages(blob.size);
    spills.push_back({id, {*blob.offset, blob.size}, ++last_file_});
  }
  Review(id);
  return true;
}

// However slow the disk or long the queue, nobody is refused while it moves.
Instant BlobTable::Deadline(const Request& request) const {
  return spills_ > 0 ? kNever : std::max(request.since, last_progress_) + options_.patience;
}

absl::Status BlobTable::Refusal(uint64_t size) const {
  const std::string full = absl::StrCat("the object store, of ", FormatBytes(options_.capacity),
                                        ", has no room for ", FormatBytes(size), " more");
  if (!disk_error_.ok()) {
    return absl::ResourceExhaustedError(
        absl::StrCat(full, ", and cannot spill: ", disk_error_.message(),
                     "; make room on that disk, or raise object_store_memory"));
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      full, ": ", FormatBytes(used_bytes_ - idle_bytes_),
      " is being read or written, and so cannot be spilled; keep fewer large values in use at "
      "once, or raise object_store_memory"));
}

BlobTable::Litter BlobTable::TakeLitter(Instant now) {
  Litter litter = {.files = std::exchange(dead_files_, {})};
  extents_.TakeSurplus(options_.capacity - used_bytes_, litter.pages);
  if (now >= next_sweep_) {
    extents_.TakeStale(litter.pages);
    next_sweep_ = now + kSweepInterval;
  }
  return litter;
}

void BlobTable::OnGivenBack(const std::vector<Extent>& pages) {
  for (const Extent& extent : pages) extents_.OnGivenBack(extent);
}

Instant BlobTable::NextChore() const {
  if (!dead_files_.empty() || used_bytes_ + extents_.warm_bytes() > options_.capacity) return {};
  return std::min(queue_.empty() ? kNever : Deadline(queue_.front()),
                  extents_.warm_bytes() == 0 ? kNever : next_sweep_);
}

void BlobTable::CheckInvariants() const {
  ExtentSet rooms;
  uint64_t stored = 0;
  uint64_t idle = 0;
  uint64_t spilling = 0;
  for (const auto& [id, blob] : blobs_) {
    const uint64_t size = RoundToPages(blob.size);
    stored += blob.size;
    idle += blob.idle_since != 0 ? size : 0;
    spilling += blob.spilling ? size : 0;
    COVEY_CHECK(blob.pins > 0 || blob.spilling || (!blob.dropped && (blob.sealed || blob.file)));
    COVEY_CHECK((blob.idle_since != 0) == (blob.sealed && blob.pins == 0 && !blob.spilling));
    COVEY_CHECK(!blob.spilling || (blob.sealed && !blob.file));
    COVEY_CHECK(blob.offset || !blob.sealed);
    if (!blob.offset) continue;
    // Rooms that overlap would count for less than `used_bytes_`.
    rooms.Remove({*blob.offset, size});
    rooms.Add({*blob.offset, size});
  }
  COVEY_CHECK(rooms.bytes() == used_bytes_ && used_bytes_ <= options_.capacity);
  COVEY_CHECK(stored == stored_bytes_ && idle == idle_bytes_ && spilling == spilling_bytes_);
}

}  // namespace covey::worker
