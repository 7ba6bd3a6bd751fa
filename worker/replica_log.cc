#include "worker/replica_log.h"

#include <string_view>

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <spdlog/spdlog.h>

#include "common/text.h"

namespace covey::worker {
namespace {

constexpr size_t kMostWaitingBytes = 16 << 20;

}  // namespace

void ReplicaLog::Add(internal::Output output) {
  if (waiting_bytes_ > kMostWaitingBytes) {
    dropped_bytes_ += output.lines().size();
    return;
  }
  waiting_bytes_ += output.SpaceUsedLong();
  waiting_.push_back(std::move(output));
  if (!std::exchange(writing_, true)) fibers_.Spawn([this] { Write(); });
}

void ReplicaLog::Write() {
  while (!waiting_.empty()) {
    waiting_bytes_ = 0;
    writer_.Run(
        [outputs = std::exchange(waiting_, {}), dropped = std::exchange(dropped_bytes_, 0)] {
          for (const internal::Output& output : outputs) {
            for (const absl::string_view line :
                 absl::StrSplit(absl::StripSuffix(output.lines(), "\n"), '\n')) {
              spdlog::info("({} pid={}) {}", output.label(), output.pid(),
                           std::string_view(line.data(), line.size()));
            }
          }
          if (dropped > 0) spdlog::warn("{} of replicas' output was dropped", FormatBytes(dropped));
        });
  }
  writing_ = false;
}

}  // namespace covey::worker
