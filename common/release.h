#pragma once

#include <cstdint>
#include <string>

#include <absl/strings/string_view.h>

namespace covey {

// Why a peer that greets with that `protocol` and `release` is refused, to follow the peer's name:
// "runs Covey 0.2.0 (protocol 5), but the head runs ...". `self` is as "the head".
std::string DescribeMismatch(uint32_t protocol, absl::string_view release, absl::string_view self);

}  // namespace covey
