#include "common/object_id.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey {

std::string Hex(uint64_t id) { return absl::StrCat(absl::Hex(id, absl::kZeroPad16)); }

std::string ObjectId::Hex() const { return covey::Hex(Raw(node)) + covey::Hex(serial); }

std::optional<ObjectId> ObjectId::FromHex(absl::string_view hex) {
  uint64_t node = 0;
  uint64_t serial = 0;
  if (hex.size() != 32 || !std::ranges::all_of(hex, absl::ascii_isxdigit) ||
      !absl::SimpleHexAtoi(hex.substr(0, 16), &node) ||
      !absl::SimpleHexAtoi(hex.substr(16), &serial)) {
    return std::nullopt;
  }
  return ObjectId{NodeId{node}, serial};
}

internal::Value FailedValue(internal::Failure::Kind kind, absl::string_view message) {
  internal::Value value;
  value.mutable_failure()->set_kind(kind);
  value.mutable_failure()->set_message(ToUtf8(message));
  return value;
}

}  // namespace covey
