#include "worker/replica_log.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <spdlog/spdlog.h>

#include "common/daemon_log.h"
#include "common/text.h"

namespace covey::worker {
namespace {

constexpr size_t kMostWaitingBytes = 16 << 20;

constexpr double kLogBurstBytes = 8 << 20;
constexpr double kLogBytesPerSecond = 64 << 10;

constexpr Duration kLongestWaitForLog = std::chrono::seconds(2);

// The date and the pid, which each line gets beside its label.
constexpr size_t kLinePrefixBytes = 40;

}  // namespace

void ReplicaLog::Add(internal::Output output) {
  const size_t lines = std::ranges::count(output.lines(), '\n');
  if (waiting_bytes_ > kMostWaitingBytes ||
      !Spend(output.lines().size() + lines * (kLinePrefixBytes + output.label().size()))) {
    if (dropped_bytes_ == 0) spdlog::warn("replicas print too much, so lines are being dropped");
    dropped_bytes_ += output.lines().size();
    return;
  }
  waiting_bytes_ += output.SpaceUsedLong();
  waiting_.push_back(std::move(output));
  if (!std::exchange(writing_, true)) fibers_.Spawn([this] { Write(); });
}

bool ReplicaLog::Spend(size_t bytes) {
  const Instant now = Clock::now();
  const std::chrono::duration<double> passed = now - std::exchange(last_spent_, now);
  spent_bytes_ = std::max(0.0, spent_bytes_ - passed.count() * kLogBytesPerSecond);
  // Once it drops lines it does so for a while, or the notices would be a flood too.
  if (spent_bytes_ > kLogBurstBytes - (dropped_bytes_ > 0 ? kLogBytesPerSecond : 0)) return false;
  spent_bytes_ += bytes;
  return true;
}

void ReplicaLog::Write() {
  while (!waiting_.empty()) {
    waiting_bytes_ = 0;
    writer_.Run(
        [outputs = std::exchange(waiting_, {}), dropped = std::exchange(dropped_bytes_, 0)] {
          const Instant deadline = Clock::now() + kLongestWaitForLog;
          for (const internal::Output& output : outputs) {
            for (const absl::string_view line :
                 absl::StrSplit(absl::StripSuffix(output.lines(), "\n"), '\n')) {
              AwaitRoomInLog(deadline);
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
