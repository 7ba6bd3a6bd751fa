#include "worker/output/capped_log.h"

#include <algorithm>
#include <limits>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {
namespace {

constexpr size_t kLargestReserve = 256 * 1024;
constexpr size_t kLongestMarker = 128;

absl::string_view Last(absl::string_view text, size_t count) {
  return text.substr(text.size() - std::min(text.size(), count));
}

}  // namespace

CappedLog::CappedLog(int64_t limit_bytes)
    : limit_(limit_bytes > 0 ? limit_bytes : std::numeric_limits<int64_t>::max()),
      reserve_(std::min<uint64_t>(limit_ / 2, kLargestReserve)) {}

void CappedLog::Append(absl::string_view bytes, std::string& log) {
  const uint64_t start_size = limit_ - reserve_;
  const size_t passed = std::min<uint64_t>(bytes.size(), start_size - std::min(total_, start_size));
  total_ += bytes.size();
  log.append(bytes.data(), passed);

  absl::StrAppend(&held_, Last(bytes.substr(passed), reserve_));
  // Trimmed only at twice its size, so that a byte is moved once at most.
  if (held_.size() >= 2 * reserve_) held_.erase(0, held_.size() - reserve_);
}

void CappedLog::Finish(std::string& log) {
  if (total_ <= limit_) {
    log += held_;
  } else {
    const size_t marker_room = std::min(reserve_, kLongestMarker);
    const std::string marker =
        absl::StrCat("\n[covey: ", total_ - limit_ + marker_room,
                     " bytes are left out here, as log_limit is ", FormatBytes(limit_), "]\n");
    absl::StrAppend(&log, marker.substr(0, marker_room), Last(held_, reserve_ - marker_room));
  }
  held_.clear();
}

}  // namespace covey::worker
