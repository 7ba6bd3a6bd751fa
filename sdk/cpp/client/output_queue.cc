#include "sdk/cpp/client/output_queue.h"

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::client {
namespace {

constexpr size_t kMostKeptBytes = 32 << 20;

}  // namespace

void OutputQueue::Add(google::protobuf::RepeatedPtrField<internal::Output>& outputs) {
  const std::lock_guard lock(mutex_);
  for (internal::Output& output : outputs) {
    if (kept_bytes_ >= kMostKeptBytes) {
      dropped_bytes_ += output.lines().size();
    } else {
      kept_bytes_ += sizeof(output) + output.label().size() + output.lines().size();
      outputs_.push_back(std::move(output));
    }
  }
  changed_.notify_one();
}

void OutputQueue::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

std::vector<internal::Output> OutputQueue::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closed_ || !outputs_.empty(); });
  if (const size_t dropped = std::exchange(dropped_bytes_, 0); dropped > 0) {
    internal::Output& notice = outputs_.emplace_back();
    notice.set_is_error_stream(true);
    notice.set_lines(absl::StrCat(
        FormatBytes(dropped), " of output were dropped: it came faster than it could be shown\n"));
  }
  kept_bytes_ = 0;
  return std::exchange(outputs_, {});
}

}  // namespace covey::client
