#include "common/time_limit.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace covey {

Duration DefaultDrainTime(Duration time_limit) {
  return std::min<Duration>(std::chrono::minutes(2), time_limit / 4);
}

std::optional<Duration> ParseSlurmTime(absl::string_view text) {
  constexpr uint32_t kLargestPart = 30'000;
  const bool has_days = text.find('-') < text.find(':');
  const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::ByAnyChar("-:"));
  const auto colons = std::ranges::count(text, ':');
  if (colons < (has_days ? 2 : 1) || colons > 2 || std::ssize(parts) != colons + 1 + has_days) {
    return std::nullopt;
  }
  std::chrono::seconds time{};
  auto part = parts.rbegin();
  for (const int64_t unit_seconds : {1, 60, 3600, 86'400}) {
    if (part == parts.rend()) break;
    uint32_t count = 0;
    if (!absl::SimpleAtoi(*part++, &count) || count > kLargestPart) return std::nullopt;
    time += std::chrono::seconds(count * unit_seconds);
  }
  return time;
}

}  // namespace covey
