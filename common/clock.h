// Time. Cores never read a clock: their shell passes the time in.

#pragma once

#include <chrono>

#include <absl/time/time.h>
#include <google/protobuf/duration.pb.h>
#include <google/protobuf/timestamp.pb.h>

namespace covey {

// Deadlines and intervals use the monotonic clock. absl::Time is only for dates that people read.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

inline constexpr Instant kNever = Instant::max();

// Cut to a century, which leaves room to add it to any Instant.
Duration FromProto(const google::protobuf::Duration& duration);
absl::Time FromProto(const google::protobuf::Timestamp& time);

google::protobuf::Duration ToProto(Duration duration);
google::protobuf::Timestamp ToProto(absl::Time time);

// Rounded up.
inline int64_t ToMillis(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

}  // namespace covey
