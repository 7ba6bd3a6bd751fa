#include "common/clock.h"

#include <algorithm>

namespace covey {

Duration FromProto(const google::protobuf::Duration& duration) {
  constexpr int64_t kCenturySeconds = int64_t{100} * 365 * 24 * 3600;
  return std::chrono::seconds(std::clamp(duration.seconds(), -kCenturySeconds, kCenturySeconds)) +
         std::chrono::nanoseconds(duration.nanos());
}

absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

google::protobuf::Duration ToProto(Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  google::protobuf::Duration proto;
  proto.set_seconds(seconds.count());
  proto.set_nanos(static_cast<int32_t>((duration - seconds).count()));
  return proto;
}

google::protobuf::Timestamp ToProto(absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  google::protobuf::Timestamp proto;
  proto.set_seconds(parts.tv_sec);
  proto.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return proto;
}

}  // namespace covey
